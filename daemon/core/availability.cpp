#include "daemon/core/availability.hpp"

namespace gb {

Millis AvailabilityPublisher::run(Millis now) {
  if (ledger_->version() == published_version_) return forever;
  if (now < next_update_) return next_update_;
  update(now);
  return forever;
}

void AvailabilityPublisher::poll(Millis now) {
  // What may pass a waiter changes with time alone.
  if (!ledger_->queues().waiters().empty()) return update(now);
  credit_->read_all();
  if (ledger_->version() != published_version_ || sessions_->count_so_far() != published_sessions_)
    update(now);
}

void AvailabilityPublisher::update(Millis now) {
  constexpr std::size_t accounts_per_pause_ms = 32;
  AccountTree& tree = ledger_->tree();
  tree.forget_unspent(tree.devices());
  for (const auto& [id, session] : sessions_->all()) {
    if (!session->credit || session->credit->is_parked()) continue;
    Credit& credit = *session->credit;
    for (const DeviceIndex device : credit.devices()) {
      credit.read(device);
      AccountTree::note_unspent(*session->process->party, device,
                                credit.granted(device) - credit.spent(device));
    }
  }
  for (const auto& [id, session] : sessions_->all()) publish(*session);
  published_version_ = ledger_->version();
  published_sessions_ = sessions_->count_so_far();
  // One process can have many sessions, and each has a page.
  const std::size_t visited = std::max(tree.parties().size(), sessions_->all().size());
  next_update_ = now + visited * tree.machine().accounts.size() / accounts_per_pause_ms;
}

void AvailabilityPublisher::read_few(const Process* asker, Millis now) {
  constexpr std::size_t few = 64;
  if (sessions_->all().size() <= few) return update(now);
  if (asker == nullptr || !asker->party) return;
  for (const DeviceIndex device : ledger_->tree().devices()) {
    Bytes unspent = 0;
    for (const std::uint64_t id : asker->sessions) {
      Credit& credit = *sessions_->all().at(id)->credit;
      credit.read(device);
      if (!credit.is_parked()) unspent += credit.granted(device) - credit.spent(device);
    }
    // The difference may be negative, and then wraps as any refund does.
    AccountTree::note_unspent(*asker->party, device, unspent - asker->party->accounts[device].unspent);
  }
}

void AvailabilityPublisher::introduce(const Session& session, Millis now) {
  now >= next_update_ ? update(now) : publish(session);
}

void AvailabilityPublisher::publish(const Session& session) const {
  if (!session.credit) return;
  const Process& process = *session.process;
  const DeviceSet given = process.job->devices;
  for (const DeviceIndex device : ledger_->tree().devices()) {
    const bool is_usable =
        (given.empty() || given.contains(device)) && !ledger_->tree().capacity(device).is_offline;
    session.credit->page().set_attainable(
        device, is_usable
                    ? session.credit->spent(device) + ledger_->available_with_unspent(*process.party, device)
                    : 0);
  }
}

}  // namespace gb
