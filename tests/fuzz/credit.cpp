// The credit page, with a holder who writes anything there. It never gets back more than it was granted, and
// its honest neighbour's bytes stay charged.
#include "daemon/monitor/credit_page_view.hpp"
#include "tests/fuzz/daemon.hpp"
#include "tests/fuzz/inputs.pb.h"
#include "tests/fuzz/targets.hpp"

namespace gb::fuzz {
namespace {

struct PrivatePage final : CreditPageView {
  explicit PrivatePage(const Mapping& memory) { page = &memory.as<CreditPage>(); }
  Fd lend() override { return {}; }
  [[nodiscard]] bool was_unmapped() const override { return false; }
};

class Neighbours {
 public:
  Neighbours() {
    for (const DeviceIndex device : tree_->devices())
      honest_.add(charge(neighbour_, device, Purpose::use, honest_bytes));
  }

  void play(const CreditScript::Step& step) {
    const DeviceIndex device = step.second_device() ? 1 : 0;
    Bytes& granted = granted_.at(device);
    if (step.has_grant()) {
      liar_.add(charge(holder_, device, Purpose::use, step.grant().spent_bytes()));
      liar_.add(charge(holder_, device, Purpose::credit, step.grant().surplus_bytes()));
      liar_.page().deposit(device, step.grant().surplus_bytes());
      granted += Bytes{step.grant().spent_bytes()} + step.grant().surplus_bytes();
    }
    if (step.has_write())
      write(device * sizeof(CreditLine) + step.write().index() * sizeof(Bytes), step.write().word());
    if (!step.fill().empty()) fill(step.fill());
    if (step.has_read()) liar_.read(device);
    if (step.has_sweep()) reclaimer_.collect(DeviceSet::only(device), false);
    if (step.has_reduce_to()) liar_.reduce_to(device, step.reduce_to());

    const Account& own = holder_->accounts[device];
    const Account& all = tree_->machine().accounts[device];
    most_.at(device) = std::max(most_.at(device), granted);
    require(own.charged == liar_.granted(device) && own.charged <= granted, "only a grant adds to a charge");
    require(own.used <= own.charged, "no more is used than was granted");
    require(own.peak <= most_.at(device), "no peak is above the grant");
    require(all.charged == honest_bytes + own.charged && all.used == honest_bytes + own.used,
            "the neighbour's bytes stay charged");
    granted = own.charged;
  }

 private:
  static constexpr Bytes honest_bytes = 1000;

  Charge charge(const PartyRef& party, DeviceIndex device, Purpose purpose, Bytes bytes) {
    return tree_->charge(party, device, purpose, bytes, 0);
  }
  std::span<char> page() {
    return {reinterpret_cast<char*>(liars_memory_.bytes().data()), credit_page_bytes};
  }
  void write(std::size_t offset, Bytes word) {
    std::memcpy(&page()[offset % credit_page_bytes], &word, sizeof word);
  }
  void fill(std::string_view pattern) {
    for (std::span<char> rest = page(); !rest.empty();)
      rest = rest.subspan(pattern.copy(rest.data(), rest.size()));
  }

  Journal journal_;
  Ledger ledger_{two_devices()};
  AccountTree* tree_ = &ledger_.tree();
  PartyRef job_ = tree_->open(Scope::job, 1, "", tree_->open(Scope::user, 0, ""));
  PartyRef holder_ = tree_->open(Scope::process, 1, "", job_);
  PartyRef neighbour_ = tree_->open(Scope::process, 2, "", job_);
  Policy policy_;
  Users users_{ledger_, policy_, unlimited};
  CreditReclaimer reclaimer_{ledger_, users_, journal_};
  Mapping liars_memory_ = Mapping::wiped_on_fork(credit_page_bytes);
  Mapping honest_memory_ = Mapping::wiped_on_fork(credit_page_bytes);
  Credit liar_{reclaimer_, 1, std::make_unique<PrivatePage>(liars_memory_)};
  Credit honest_{reclaimer_, 2, std::make_unique<PrivatePage>(honest_memory_)};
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
