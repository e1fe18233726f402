// The credit page, with a holder who writes anything there. It never gets back more than it was granted, and
// its honest neighbour's bytes stay charged.
#include "daemon/server/credit.hpp"

#include "tests/fuzz/daemon.hpp"
#include "tests/fuzz/inputs.pb.h"
#include "tests/fuzz/targets.hpp"

namespace gb::fuzz {
namespace {

class Neighbours {
 public:
  Neighbours() {
    for (const DeviceIndex device : books_->devices())
      honest_.grant(post(neighbour_, device, Purpose::use, honest_bytes), {});
  }

  void play(const CreditScript::Step& step) {
    const DeviceIndex device = step.second_device() ? 1 : 0;
    Bytes& granted = granted_.at(device);
    if (step.has_grant()) {
      liar_.grant(post(holder_, device, Purpose::use, step.grant().spent_bytes()),
                  post(holder_, device, Purpose::credit, step.grant().surplus_bytes()));
      granted += Bytes{step.grant().spent_bytes()} + step.grant().surplus_bytes();
    }
    if (step.has_write())
      write(device * sizeof(CreditLine) + step.write().index() * sizeof(Bytes), step.write().word());
    if (!step.fill().empty()) fill(step.fill());
    if (step.has_read()) liar_.read(device);
    if (step.has_sweep()) creditors_.sweep(DeviceSet::only(device));
    if (step.has_reduce_to() && liar_.devices().contains(device)) liar_.reduce_to(device, step.reduce_to());

    const Account& own = holder_->accounts[device];
    const Account& all = books_->machine().accounts[device];
    most_.at(device) = std::max(most_.at(device), granted);
    require(own.charged == liar_.granted(device) && own.charged <= granted, "only a grant adds to a charge");
    require(own.used <= own.charged, "no more is used than was granted");
    require(std::max(own.peak, liar_.recent_peak(device)) <= most_.at(device), "no peak is above the grant");
    require(all.charged == honest_bytes + own.charged && all.used == honest_bytes + own.used,
            "the neighbour's bytes stay charged");
    granted = own.charged;
  }

 private:
  static constexpr Bytes honest_bytes = 1000;

  Charge post(const PartyRef& party, DeviceIndex device, Purpose purpose, Bytes bytes) {
    return books_->post(party, device, purpose, bytes, 0);
  }
  std::span<char> page() { return {reinterpret_cast<char*>(&liar_.page()), credit_page_bytes}; }
  void write(std::size_t offset, Bytes word) {
    std::memcpy(&page()[offset % credit_page_bytes], &word, sizeof word);
  }
  void fill(std::string_view pattern) {
    for (std::span<char> rest = page(); !rest.empty();)
      rest = rest.subspan(pattern.copy(rest.data(), rest.size()));
  }

  Journal journal_;
  Ledger ledger_{two_devices()};
  Books* books_ = &ledger_.books();
  PartyRef job_ = books_->open(Scope::job, 1, "", books_->open(Scope::user, 0, ""));
  PartyRef holder_ = books_->open(Scope::process, 1, "", job_);
  PartyRef neighbour_ = books_->open(Scope::process, 2, "", job_);
  Creditors creditors_{ledger_, journal_};
  Credit liar_{creditors_, 1};
  Credit honest_{creditors_, 2};
  std::array<Bytes, 2> granted_{};  // by device
  std::array<Bytes, 2> most_{};
};

}  // namespace

void fuzz_credit(std::string_view input) {
  CreditScript script;
  if (!parse_text(input, script)) return;
  Neighbours neighbours;
  for (const CreditScript::Step& step : script.steps()) neighbours.play(step);
}

}  // namespace gb::fuzz
