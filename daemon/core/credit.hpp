// Credit is memory granted to a holder ahead of need, so that it can allocate and free without asking. The
// whole grant is a charge in the ledger; the holder's page only says how much of it is unspent. So nothing
// that a holder writes there can return more than it was granted.
//
// Unspent credit is the cheapest thing to reclaim: the daemon empties the page by itself, and a holder that
// misses it only makes one more request. While a device is short, each page there is also marked to
// make its holder ring at the next free. A page that is marked need not be looked at again for a waiter.
#pragma once

#include <map>
#include <set>

#include "daemon/core/host.hpp"
#include "daemon/core/reclaimer.hpp"
#include "daemon/core/users.hpp"
#include "daemon/journal/journal.hpp"

namespace gb {

class Credit;

// Everybody who has credit, by device.
class CreditReclaimer final : public Reclaimer {
 public:
  CreditReclaimer(const Ledger& ledger, const Users& users, Journal& journal)
      : ledger_(&ledger), users_(&users), journal_(&journal) {}

  // Whatever is freed there is wanted at once: somebody waits, a guarantee is owed, or capacity has fallen.
  [[nodiscard]] bool is_short(DeviceIndex device) const;

  // It works on stopped processes too. Unless `can_wait`, the ledger's figures are exact afterwards.
  void collect(DeviceSet devices, bool can_wait) override;
  // For a daemon that stops: the journal is left exact, and a holder's first free makes it look for the next.
  void collect_for_the_last_time(DeviceSet devices);
  // Reads the pages before a grant, so that what was freed meanwhile does not count towards a peak. Among
  // many holders that would cost too much, and then peaks are upper bounds.
  void read_if_few(DeviceIndex device);
  void read_all();

 private:
  friend Credit;
  struct BySession {
    bool operator()(const Credit* one, const Credit* other) const;
  };
  using Credits = std::set<Credit*, BySession>;

  const Ledger* ledger_;
  const Users* users_;
  Journal* journal_;
  bool is_stopping_ = false;
  std::array<Credits, max_devices> all_;
  std::array<Credits, max_devices> unmarked_;  // those of them that will not ring
};

// One session's credit.
class Credit {
 public:
  Credit(CreditReclaimer& reclaimer, std::uint64_t session, std::unique_ptr<SharedPage> page)
      : reclaimer_(&reclaimer), session_(session), page_(std::move(page)) {}
  Credit(const Credit&) = delete;
  Credit& operator=(const Credit&) = delete;
  ~Credit();

  // The holder can spend none of it until some is deposited in the page, and the journal must have it by
  // then.
  void add(Charge charge);
  void reduce_to(DeviceIndex device, Bytes bytes);
  void take_back(DeviceIndex device);
  // Brings the ledger's used bytes and peaks up to date, and leaves the credit where it is.
  void read(DeviceIndex device);

  // Gives up the charges, and remembers their sizes. The page is left alone until unpark() charges them
  // again.
  std::vector<Charge> park();
  void unpark(AccountTree& tree, const PartyRef& party);
  [[nodiscard]] bool is_parked() const { return is_parked_; }

  [[nodiscard]] DeviceSet devices() const;
  // Null if nothing is charged there.
  [[nodiscard]] const Charge* charge(DeviceIndex device) const;
  // Whether it is charged or parked.
  [[nodiscard]] Bytes granted(DeviceIndex device) const;
  // As of the last read or take-back.
  [[nodiscard]] Bytes spent(DeviceIndex device) const;
  // The most that was in use since the last call.
  Bytes take_recent_peak(DeviceIndex device);
  [[nodiscard]] std::uint64_t session() const { return session_; }
  [[nodiscard]] SharedPage& page() const { return *page_; }

 private:
  struct Line {
    Charge charge;
    Bytes parked = 0;
    Bytes recent_peak = 0;
    bool will_ring = false;  // so that most sweeps need not touch `unmarked_`
  };

  void note_unspent(Line& line, Bytes unspent, Bytes lowest_from) const;
  void mark(DeviceIndex device, bool will_ring);
  void save();

  CreditReclaimer* reclaimer_;
  std::uint64_t session_;
  Journal::Entry entry_;
  std::unique_ptr<SharedPage> page_;
  std::map<DeviceIndex, Line> lines_;
  bool is_parked_ = false;
};

}  // namespace gb
