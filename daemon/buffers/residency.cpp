#include "daemon/buffers/residency.hpp"

#include "proto/model/error.hpp"

namespace gb {
namespace {

// Marks a buffer as on its way, so that nothing else pins or moves it.
class Moving {
 public:
  Moving(BufferRef buffer, WaitList& changed) : buffer_(std::move(buffer)), changed_(&changed) {
    buffer_->moving = true;
  }
  Moving(Moving&&) noexcept = default;
  Moving& operator=(Moving&&) = delete;
  ~Moving() {
    if (!buffer_) return;
    buffer_->moving = false;
    changed_->wake_all();
  }

 private:
  BufferRef buffer_;
  WaitList* changed_;
};

}  // namespace

Bytes Residency::spilled_bytes(DeviceIndex device) const {
  Bytes total = 0;
  for (const auto& [last_use, buffer] : store_->spillable()) {
    if (buffer->is_spilled() && buffer->device->info().index == device) total += buffer->size;
  }
  return total;
}

Task<> Residency::until(std::function<bool()> condition) {
  if (condition()) co_return;
  Wait wait(*io_, forever);
  wait.join(store_->residency_changed());
  while (!condition()) co_await wait.sleep();
}

std::vector<BufferRef> Residency::plan(const Ask& ask, std::optional<Ticket> ticket,
                                       bool within_limit) const {
  if (store_->spillable().empty()) return {};
  std::map<const Charge*, Buffer*> owners;
  const auto area_on = [&](DeviceIndex device) {
    SpillArea area{.room = within_limit ? saturating_sub(limit(device), spilled_bytes(device)) : unlimited};
    for (const auto& [last_use, buffer] : store_->spillable()) {
      const bool is_idle =
          buffer->is_ready() && !buffer->is_spilled() && !buffer->moving && buffer->pins == 0;
      if (!is_idle || buffer->device->info().index != device) continue;
      area.candidates.push_back({&buffer->charge, buffer->size});
      owners[&buffer->charge] = buffer;
    }
    return area;
  };
  std::vector<BufferRef> victims;
  for (const Charge* charge : ledger_->plan_spill(ask, ticket, area_on))
    victims.push_back(owners.at(charge)->self.lock());
  return victims;
}

SpillState Residency::why_not(const Ask& ask) const {
  const std::vector<BufferRef> victims = plan(ask, std::nullopt, false);
  if (victims.empty()) return SpillState::irrelevant;
  return limit(victims[0]->device->info().index) == 0 ? SpillState::off : SpillState::full;
}

Task<> Residency::move(Buffer& buffer, Medium medium) {
  Device::BackingPtr copy = co_await buffer.device->copy_to(medium, *buffer.backing, buffer.size, [this] {
    if (stopped_) throw Error(Cause::no_daemon, "the daemon is stopping");
  });
  co_await buffer.device->deposit(*copy);
  store_->replace_backing(buffer, std::move(copy));
}

Task<std::vector<Charge>> Residency::spill(std::vector<BufferRef> victims) {
  std::vector<Moving> marks;
  DeviceSet devices;
  for (const BufferRef& victim : victims) {
    marks.emplace_back(victim, store_->residency_changed());
    devices.insert(victim->device->info().index);
  }
  spilling_ = spilling_ | devices;
  const std::shared_ptr<void> turn(nullptr, [this, devices](void*) { spilling_.bits &= ~devices.bits; });

  std::vector<Charge> charges;
  for (const BufferRef& victim : victims) {
    co_await move(*victim, Medium::spilled);
    co_await victim->device->drain();
    charges.push_back(std::exchange(victim->charge, {}));
  }
  co_return charges;
}

Task<std::optional<Grant>> Residency::make_room(const Ask& ask,
                                                std::function<std::optional<Grant>()> try_now) {
  const auto has_turn = [&] { return (spilling_ & ask.devices()).empty(); };
  // Others may take free bytes during the copy, and then it takes another round.
  while (!has_turn() || !plan(ask, std::nullopt, true).empty()) {
    if (has_turn()) {
      co_await spill(plan(ask, std::nullopt, true));
    } else {
      co_await until(has_turn);
    }
    if (std::optional<Grant> grant = try_now()) co_return grant;
  }
  co_return std::nullopt;
}

Task<> Residency::relieve_waiters() {
  for (const Ticket ticket : ledger_->queues().heads()) {
    const auto waiter = ledger_->queues().waiters().find(ticket);
    if (waiter == ledger_->queues().waiters().end() || !(spilling_ & waiter->second.ask.devices()).empty())
      continue;
    co_await spill(plan(waiter->second.ask, ticket, true));
  }
}

Task<Residency::Pinned> Residency::pin(BufferRef buffer, Admit admit) {
  co_await until([&] { return !buffer->moving; });
  Pinned pinned;
  if (buffer->is_spilled()) {
    const Moving mark(buffer, store_->residency_changed());
    Ask ask{.party = buffer->payer, .purpose = Purpose::use};
    ask.options.push_back(
        {.device = buffer->device->info().index, .size = Device::extent(buffer->medium, buffer->size)});
    Verdict<Grant> room = co_await admit(ask);
    if (room) {
      co_await until([&] { return buffer->pins == 0; });
      co_await move(*buffer, buffer->medium);
      buffer->charge = std::move(room->charges.front());
    } else {
      pinned.refusal = std::move(room.refusal());
    }
  }
  pinned.pin = store_->pin(buffer);
  co_return pinned;
}

}  // namespace gb
