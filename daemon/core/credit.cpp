#include "daemon/core/credit.hpp"

namespace gb {

bool CreditReclaimer::BySession::operator()(const Credit* one, const Credit* other) const {
  return one->session() < other->session();
}

bool CreditReclaimer::is_short(DeviceIndex device) const {
  return is_stopping_ || ledger_->queues().any_on(device) || users_->is_owing_on(device) ||
         ledger_->tree().is_overcommitted(device) || ledger_->tree().capacity(device).is_offline;
}

void CreditReclaimer::collect(DeviceSet devices, bool can_wait) {
  for (const DeviceIndex device : devices) {
    const Credits& credits = (can_wait && is_short(device) ? unmarked_ : all_).at(device);
    // Taking back may drop it from the set.
    for (auto next = credits.begin(); next != credits.end();) (*next++)->take_back(device);
  }
}

void CreditReclaimer::collect_for_the_last_time(DeviceSet devices) {
  is_stopping_ = true;
  collect(devices, false);
}

void CreditReclaimer::read_if_few(DeviceIndex device) {
  constexpr std::size_t few = 64;
  if (all_.at(device).size() > few) return;
  for (Credit* credit : all_.at(device)) credit->read(device);
}

void CreditReclaimer::read_all() {
  for (const DeviceIndex device : ledger_->tree().devices()) {
    for (Credit* credit : all_.at(device)) credit->read(device);
  }
}

Credit::~Credit() {
  for (const DeviceIndex device : devices()) {
    read(device);
    reclaimer_->all_.at(device).erase(this);
    reclaimer_->unmarked_.at(device).erase(this);
  }
}

// Passes through the peak since the last look, so that the accounts above see it too.
void Credit::note_unspent(Line& line, Bytes unspent, Bytes lowest_from) const {
  const Bytes granted = line.charge.bytes();
  const Bytes lowest = page_->restart_lowest(line.charge.device(), lowest_from);
  line.charge.set_used(granted - std::min({lowest, unspent, granted}));
  line.recent_peak = std::max(line.recent_peak, line.charge.used_bytes());
  line.charge.set_used(granted - std::min(unspent, granted));
}

void Credit::read(DeviceIndex device) {
  if (const auto line = lines_.find(device); line != lines_.end() && !is_parked_) {
    const Bytes unspent = page_->unspent(device);
    note_unspent(line->second, unspent, unspent);
  }
}

void Credit::take_back(DeviceIndex device) {
  const auto found = lines_.find(device);
  if (found == lines_.end() || is_parked_) return;
  Line& line = found->second;
  const bool ring = reclaimer_->is_short(device);
  note_unspent(line, page_->take_back(device, ring), 0);
  if (ring != line.will_ring) mark(device, ring);
  if (line.charge.used_bytes() != line.charge.bytes()) reduce_to(device, line.charge.used_bytes());
}

void Credit::mark(DeviceIndex device, bool will_ring) {
  lines_.at(device).will_ring = will_ring;
  if (will_ring) {
    reclaimer_->unmarked_.at(device).erase(this);
  } else {
    reclaimer_->unmarked_.at(device).insert(this);
  }
}

void Credit::reduce_to(DeviceIndex device, Bytes bytes) {
  if (bytes >= granted(device)) return;
  Line& line = lines_.at(device);
  line.parked = std::min(line.parked, bytes);
  line.charge.shrink_to(bytes - line.parked);
  if (bytes == 0) reclaimer_->all_.at(device).erase(this);
  save();
}

void Credit::add(Charge charge) {
  const DeviceIndex device = charge.device();
  lines_[device].charge.absorb(std::move(charge));
  reclaimer_->all_.at(device).insert(this);
  mark(device, false);
  save();
}

std::vector<Charge> Credit::park() {
  std::vector<Charge> charges;
  charges.reserve(lines_.size());
  for (auto& [device, line] : lines_) {
    line.parked += line.charge.bytes();
    line.recent_peak = 0;
    charges.push_back(std::exchange(line.charge, {}));
    reclaimer_->all_.at(device).erase(this);
    reclaimer_->unmarked_.at(device).erase(this);
  }
  is_parked_ = true;
  save();
  return charges;
}

void Credit::unpark(AccountTree& tree, const PartyRef& party) {
  if (!std::exchange(is_parked_, false)) return;
  for (auto& [device, line] : lines_) {
    add(tree.charge(party, device, Purpose::use, std::exchange(line.parked, 0), 0));
    line.recent_peak = line.charge.used_bytes();
    take_back(device);  // marks the page, if the device is short
  }
  save();
}

void Credit::save() {
  journal::Record record;
  journal::Credit& credit = *record.mutable_credit();
  credit.set_session(session_);
  credit.set_is_parked(is_parked_);
  for (const auto& [device, line] : lines_) {
    if (const Bytes bytes = line.charge.bytes() + line.parked)
      journal::add(*credit.mutable_granted(), device, bytes);
  }
  reclaimer_->journal_->put(entry_, record);
}

DeviceSet Credit::devices() const {
  DeviceSet devices;
  for (const auto& [device, line] : lines_) devices.insert(device);
  return devices;
}

const Charge* Credit::charge(DeviceIndex device) const {
  const auto line = lines_.find(device);
  return line != lines_.end() && line->second.charge.bytes() != 0 ? &line->second.charge : nullptr;
}

Bytes Credit::granted(DeviceIndex device) const {
  const auto line = lines_.find(device);
  return line != lines_.end() ? line->second.charge.bytes() + line->second.parked : 0;
}

Bytes Credit::spent(DeviceIndex device) const {
  const auto line = lines_.find(device);
  return line != lines_.end() ? line->second.charge.used_bytes() : 0;
}

Bytes Credit::take_recent_peak(DeviceIndex device) {
  read(device);
  const auto line = lines_.find(device);
  return line != lines_.end() ? std::exchange(line->second.recent_peak, line->second.charge.used_bytes()) : 0;
}

}  // namespace gb
