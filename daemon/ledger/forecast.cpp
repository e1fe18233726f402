#include "daemon/ledger/forecast.hpp"

namespace gb {

bool Forecast::holds_anything(const Party& asker) {
  const auto holds = [&](const Account& account) {
    return account.floor != 0 || account.overhead != 0 ||
           (asker.scope == Scope::process && account.charged != 0);
  };
  return asker.scope <= Scope::job &&
         (std::ranges::any_of(asker.accounts, holds) || holds_anything(*asker.parent));
}

Account Forecast::account_of(const Party& party, DeviceIndex device) const {
  const Account& real = party.accounts[device];
  Account account{.floor = party.scope == Scope::user ? real.floor : 0,
                  .charged = party.scope == Scope::machine ? tree_->capacity(device).guaranteed : 0};
  if (const auto changed = accounts_.find({&party, device}); changed != accounts_.end())
    account = changed->second;
  account.ceiling = real.ceiling;
  account.max_reserve = real.max_reserve;
  return account;
}

bool Forecast::update(Party& party, DeviceIndex device) {
  const Account before = account_of(party, device);
  Account wanted = frozen_.contains(&party) ? party.accounts[device] : Account{};
  if (party.scope != Scope::process) wanted.charged = before.charged;
  const auto add = [&](Column column, Bytes amount, Bytes overhead) {
    if (amount == 0 && overhead == 0) return;
    propagate([&](const Party& above) { return account_of(above, device); }, party, column, amount,
              [&](const Party& above, const Account&, Account after) {
                if (&above == &party || above.scope == Scope::machine) after.overhead += overhead;
                accounts_[{&above, device}] = after;
                return true;
              });
  };
  add(Column::floor, wanted.floor - before.floor, 0);
  add(Column::charged, wanted.charged - before.charged, wanted.overhead - before.overhead);
  return wanted.floor != before.floor || wanted.charged != before.charged ||
         wanted.overhead != before.overhead;
}

void Forecast::freeze(Party& asker) {
  for (Party* above = &asker; above->scope <= Scope::job; above = above->parent.get()) {
    if (frozen_[above]++ != 0) continue;
    for (const DeviceIndex device : tree_->devices()) update(*above, device);
  }
}

void Forecast::thaw(Party& asker) {
  for (Party* above = &asker; above->scope <= Scope::job; above = above->parent.get()) {
    if (--frozen_.at(above) != 0) continue;
    frozen_.erase(above);
    for (const DeviceIndex device : tree_->devices()) {
      update(*above, device);
      accounts_.erase({above, device});
    }
  }
}

std::optional<Obstacle> Forecast::obstacle(const Demand& demand, const Placement& placement) const {
  const DeviceIndex device = placement.device;
  const Capacity& real = tree_->capacity(device);
  const Bytes contexts = real.permanent + account_of(tree_->machine(), device).overhead;
  const OuterCeilings outer([this](const Party& user, DeviceIndex other) { return account_of(user, other); },
                            saturating_sub(real.usable, contexts), demand, placement);
  return find_obstacle([&](const Party& party) { return account_of(party, device); }, outer, demand,
                       placement, demand.cost(placement, real), ignoring_queues);
}

bool Forecast::fits(const Demand& demand) const {
  return demand.is_met([&](const Placement& placement) { return !obstacle(demand, placement); });
}

bool Forecast::has_memory_for(DeviceIndex device, Bytes bytes) const {
  const Capacity& real = tree_->capacity(device);
  const Account all = account_of(tree_->machine(), device);
  return real.permanent + all.overhead + all.charged + bytes <= real.usable;
}

}  // namespace gb
