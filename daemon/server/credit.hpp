// The daemon's side of a credit page. What was granted is a charge in the ledger; the page only says how
// much of it is unspent, and nothing that a holder writes there can return more than it was granted.
#pragma once

#include <map>
#include <set>

#include "daemon/ledger/ledger.hpp"
#include "proto/wire/credit_page.hpp"
#include "proto/wire/handles.hpp"

namespace gb {

class Credit;

// Everyone who has credit, by device.
class Creditors {
 public:
  explicit Creditors(const Ledger& ledger) : ledger_(&ledger) {}

  // Takes back all that is unspent, from stopped processes too. After it the ledger's figures are exact.
  void sweep(DeviceSet devices);
  // Reads the pages before a grant, so that what was freed meanwhile does not count towards a peak.
  // Among many holders that would cost too much, and peaks are upper bounds.
  void read_if_few(DeviceIndex device);

 private:
  friend Credit;
  const Ledger* ledger_;
  std::array<std::set<Credit*>, max_devices> by_device_;
};

class Credit {
 public:
  explicit Credit(Creditors& creditors);
  Credit(const Credit&) = delete;
  Credit& operator=(const Credit&) = delete;
  ~Credit();

  // A descriptor for the holder to map and close. It carries a lock, which then lives exactly as long as
  // the mapping: closing every descriptor does not drop it, and exec does.
  [[nodiscard]] Fd lend() const;
  [[nodiscard]] bool is_mapped() const;

  // Granted as already spent: were it put in the page, two askers could take it from each other for ever.
  void add_spent(Charge charge);
  void add_unspent(Charge charge);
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

  Creditors* creditors_;
  Fd file_;
  Mapping mapping_;
  std::map<DeviceIndex, Line> lines_;
};

}  // namespace gb
