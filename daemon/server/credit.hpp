// The daemon's side of a credit page. What was granted is a charge in the ledger; the page only says how
// much of it is unspent, and nothing that a holder writes there can return more than it was granted.
#pragma once

#include <map>
#include <set>

#include "daemon/journal/journal.hpp"
#include "daemon/ledger/ledger.hpp"
#include "proto/system/handles.hpp"
#include "proto/wire/credit_page.hpp"

namespace gb {

class Credit;

// Everyone who has credit, by device.
class Creditors {
 public:
  Creditors(const Ledger& ledger, Journal& journal) : ledger_(&ledger), journal_(&journal) {}

  // Takes back all that is unspent, from stopped processes too. After it the ledger's figures are exact.
  void sweep(DeviceSet devices);
  // For a daemon that stops: the journal is left exact, and the first free makes a holder look for the next.
  void sweep_for_the_last_time();
  // Reads the pages before a grant, so that what was freed meanwhile does not count towards a peak.
  // Among many holders that would cost too much, and peaks are upper bounds.
  void read_if_few(DeviceIndex device);

 private:
  friend Credit;
  const Ledger* ledger_;
  Journal* journal_;
  bool is_leaving_ = false;
  std::array<std::set<Credit*>, max_devices> by_device_;
};

class Credit {
 public:
  Credit(Creditors& creditors, std::uint64_t session);
  Credit(const Credit&) = delete;
  Credit& operator=(const Credit&) = delete;
  ~Credit();

  // A descriptor for the holder to map and close. It carries a lock, which then lives exactly as long as
  // the mapping: closing every descriptor does not drop it, and exec does.
  [[nodiscard]] Fd lend();
  // Until then, after a restart, the holder is on an earlier daemon's page.
  [[nodiscard]] bool is_lent() const { return is_lent_; }
  [[nodiscard]] bool was_unmapped() const;

  // What was asked for is granted as already spent: were it put in the page, two askers could take it from
  // each other for ever. Throws, and grants nothing, if the journal cannot be written.
  void grant(Charge spent, Charge surplus);
  // What an earlier daemon granted, and then the holder's own count of it.
  void restore(Charge spent);
  void reduce_to(DeviceIndex device, Bytes bytes);
  void take_back(DeviceIndex device);
  // Brings the ledger's used bytes and peaks up to date, and leaves the credit where it is.
  void read(DeviceIndex device);

  [[nodiscard]] DeviceSet devices() const;
  [[nodiscard]] Bytes granted(DeviceIndex device) const;
  // The most that was in use since the last restart_peak(), as far as has been read.
  [[nodiscard]] Bytes recent_peak(DeviceIndex device) const;
  void restart_peak(DeviceIndex device);
  [[nodiscard]] CreditPage& page() const { return mapping_.as<CreditPage>(); }

 private:
  struct Line {
    Charge charge;
    Bytes recent_peak = 0;
  };

  void record(Line& line, Bytes unspent, Bytes lowest_from) const;
  void add_spent(Charge charge);
  void write_down(DeviceIndex growing = 0, Bytes by = 0);

  Creditors* creditors_;
  std::uint64_t session_;
  Journal::Entry entry_;
  bool is_lent_ = false;
  Fd file_;
  Mapping mapping_;
  std::map<DeviceIndex, Line> lines_;
};

}  // namespace gb
