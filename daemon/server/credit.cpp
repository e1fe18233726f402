#include "daemon/server/credit.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "proto/model/error.hpp"

namespace gb {

void Creditors::sweep(DeviceSet devices) {
  for (const DeviceIndex device : devices) {
    const std::set<Credit*>& credits = by_device_.at(device);
    // Whoever is left with nothing drops out of the set.
    for (auto next = credits.begin(); next != credits.end();) (*next++)->take_back(device);
  }
}

void Creditors::read_if_few(DeviceIndex device) {
  constexpr std::size_t few = 64;
  if (by_device_.at(device).size() > few) return;
  for (Credit* credit : by_device_.at(device)) credit->read(device);
}

Credit::Credit(Creditors& creditors)
    : creditors_(&creditors),
      file_(make_sealed_memory("gpubudget-credit", credit_page_bytes)),
      mapping_(Mapping::shared(file_, credit_page_bytes)) {}

Credit::~Credit() {
  for (const DeviceIndex device : devices()) {
    read(device);
    creditors_->by_device_.at(device).erase(this);
  }
}

Fd Credit::lend() const {
  // Opened anew, since a lock belongs to an open file and a duplicate would share ours.
  Fd lent(open(("/proc/self/fd/" + std::to_string(file_.get())).c_str(), O_RDWR | O_CLOEXEC));
  if (!lent || flock(lent.get(), LOCK_EX | LOCK_NB) != 0) throw_errno("cannot share a credit page");
  return lent;
}

bool Credit::is_mapped() const {
  return flock(file_.get(), LOCK_SH | LOCK_NB) != 0;
}

void Credit::record(Line& line, Bytes unspent, Bytes lowest_from) const {
  const Bytes granted = line.charge.bytes();
  const Bytes lowest = page().lines.at(line.charge.device()).restart_lowest(lowest_from);
  line.charge.set_used(granted - std::min({lowest, unspent, granted}));
  line.recent_peak = std::max(line.recent_peak, line.charge.used_bytes());
  line.charge.set_used(granted - std::min(unspent, granted));
}

void Credit::read(DeviceIndex device) {
  if (const auto line = lines_.find(device); line != lines_.end()) {
    const Bytes unspent = page().lines.at(device).unspent();
    record(line->second, unspent, unspent);
  }
}

void Credit::take_back(DeviceIndex device) {
  const auto line = lines_.find(device);
  if (line == lines_.end()) return;
  Charge& charge = line->second.charge;
  record(line->second, page().lines.at(device).take_back(creditors_->ledger_->queues().any_on(device)), 0);
  charge.shrink_to(charge.used_bytes());
  if (charge.bytes() == 0) creditors_->by_device_.at(device).erase(this);
}

void Credit::add_spent(Charge charge) {
  const DeviceIndex device = charge.device();
  lines_[device].charge.absorb(std::move(charge));
  creditors_->by_device_.at(device).insert(this);
  take_back(device);
}

void Credit::add_unspent(Charge charge) {
  page().lines.at(charge.device()).deposit(charge.bytes());
  Line& line = lines_.at(charge.device());
  line.charge.absorb(std::move(charge));
}

DeviceSet Credit::devices() const {
  DeviceSet devices;
  for (const auto& [device, line] : lines_) devices.insert(device);
  return devices;
}

Bytes Credit::granted(DeviceIndex device) const {
  const auto line = lines_.find(device);
  return line != lines_.end() ? line->second.charge.bytes() : 0;
}

Bytes Credit::recent_peak(DeviceIndex device) const {
  const auto line = lines_.find(device);
  return line != lines_.end() ? line->second.recent_peak : 0;
}

void Credit::restart_peak(DeviceIndex device) {
  if (const auto line = lines_.find(device); line != lines_.end())
    line->second.recent_peak = line->second.charge.used_bytes();
}

}  // namespace gb
