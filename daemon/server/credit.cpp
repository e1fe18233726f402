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

void Creditors::sweep_for_the_last_time() {
  is_leaving_ = true;
  sweep(ledger_->books().devices());
}

void Creditors::read_if_few(DeviceIndex device) {
  constexpr std::size_t few = 64;
  if (by_device_.at(device).size() > few) return;
  for (Credit* credit : by_device_.at(device)) credit->read(device);
}

Credit::Credit(Creditors& creditors, std::uint64_t session)
    : creditors_(&creditors),
      session_(session),
      file_(make_sealed_memory("gpubudget-credit", credit_page_bytes)),
      mapping_(Mapping::shared(file_, credit_page_bytes)) {}

Credit::~Credit() {
  for (const DeviceIndex device : devices()) {
    read(device);
    creditors_->by_device_.at(device).erase(this);
  }
}

Fd Credit::lend() {
  // Opened anew, since a lock belongs to an open file and a duplicate would share ours.
  Fd lent(open(("/proc/self/fd/" + std::to_string(file_.get())).c_str(), O_RDWR | O_CLOEXEC));
  if (!lent || flock(file_.get(), LOCK_UN) != 0 || flock(lent.get(), LOCK_EX | LOCK_NB) != 0)
    throw_errno("cannot share a credit page");
  is_lent_ = true;
  return lent;
}

bool Credit::was_unmapped() const {
  return is_lent_ && flock(file_.get(), LOCK_SH | LOCK_NB) == 0;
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
  const bool ring = creditors_->is_leaving_ || creditors_->ledger_->queues().any_on(device);
  record(line->second, page().lines.at(device).take_back(ring), 0);
  reduce_to(device, line->second.charge.used_bytes());
}

void Credit::reduce_to(DeviceIndex device, Bytes bytes) {
  Charge& charge = lines_.at(device).charge;
  if (bytes == 0) creditors_->by_device_.at(device).erase(this);
  if (bytes >= charge.bytes()) return;
  charge.shrink_to(bytes);
  write_down();
}

void Credit::write_down(DeviceIndex growing, Bytes by) {
  journal::Record record;
  journal::Credit& credit = *record.mutable_credit();
  credit.set_session(session_);
  for (const DeviceIndex device : devices() | DeviceSet::only(growing)) {
    if (const Bytes bytes = granted(device) + (device == growing ? by : 0); bytes != 0)
      set(*credit.add_granted(), device, bytes);
  }
  creditors_->journal_->put(entry_, record);
}

void Credit::add_spent(Charge charge) {
  const DeviceIndex device = charge.device();
  lines_[device].charge.absorb(std::move(charge));
  creditors_->by_device_.at(device).insert(this);
}

void Credit::grant(Charge spent, Charge surplus) {
  const DeviceIndex device = spent.device();
  write_down(device, spent.bytes() + surplus.bytes());
  creditors_->journal_->commit_or([this] { write_down(); });
  add_spent(std::move(spent));
  if (surplus.bytes() == 0) return take_back(device);  // somebody may wait, and the line must say so
  page().lines.at(device).deposit(surplus.bytes());
  lines_.at(device).charge.absorb(std::move(surplus));
}

void Credit::restore(Charge spent) {
  add_spent(std::move(spent));
  write_down();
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
