#include "daemon/ledger/account_tree.hpp"

#include "daemon/ledger/invariant.hpp"

namespace gb {
namespace {

bool is_refund(Bytes amount) {
  return static_cast<std::int64_t>(amount) < 0;
}

void add_to_used(Account& account, Bytes amount) {
  account.used += amount;
  account.peak = std::max(account.peak, account.used);
}

}  // namespace

void Charge::swap(Charge& other) noexcept {
  std::swap(tree_, other.tree_);
  std::swap(party_, other.party_);
  std::swap(bytes_, other.bytes_);
  std::swap(used_, other.used_);
  std::swap(device_, other.device_);
  std::swap(purpose_, other.purpose_);
}

void Charge::set_used(Bytes bytes) {
  bytes = std::min(bytes, bytes_);
  if (bytes != used_) tree_->add_used(*party_, device_, bytes - std::exchange(used_, bytes));
}

void Charge::shrink_to(Bytes bytes) {
  if (bytes >= bytes_) return;
  set_used(std::min(used_, bytes));
  tree_->add(*party_, device_, purpose_, bytes - std::exchange(bytes_, bytes), 0);
}

void Charge::absorb(Charge other) {
  if (tree_ == nullptr) return swap(other);
  bytes_ += std::exchange(other.bytes_, 0);
  used_ += std::exchange(other.used_, 0);
}

AccountTree::AccountTree(std::span<const DeviceInfo> devices, Listener listener)
    : listener_(std::move(listener)) {
  for (const DeviceInfo& device : devices) {
    devices_.insert(device.index);
    capacities_.resize(std::max<std::size_t>(capacities_.size(), device.index + 1));
    capacities_[device.index].info = device;
  }
  machine_ = open(Scope::machine, 0, "");
  for (Account& account : machine_->accounts) account.ceiling = 0;
}

PartyRef AccountTree::open(Scope scope, std::uint64_t id, std::string name, PartyRef parent) {
  struct Listed : Party {
    Listed(Party party, std::vector<Party*>& parties) : Party(std::move(party)), list(&parties) {
      slot = list->size();
      list->push_back(this);
    }
    Listed(const Listed&) = delete;
    Listed& operator=(const Listed&) = delete;
    ~Listed() {
      list->back()->slot = slot;
      (*list)[slot] = list->back();
      list->pop_back();
    }
    std::vector<Party*>* list;
  };
  if (scope == Scope::user) parent = machine_;
  return std::make_shared<Listed>(Party{.scope = scope,
                                        .id = id,
                                        .name = std::move(name),
                                        .parent = std::move(parent),
                                        .accounts = std::vector<Account>(capacities_.size()),
                                        .serial = next_serial_++,
                                        .use = UseMeter(scope == Scope::user)},
                                  parties_);
}

Charge AccountTree::charge(const PartyRef& party, DeviceIndex device, Purpose purpose, Bytes bytes,
                           Ticket ticket) {
  add(*party, device, purpose, bytes, ticket);
  Charge charge;
  charge.tree_ = this;
  charge.party_ = party;
  charge.bytes_ = bytes;
  charge.device_ = device;
  charge.purpose_ = purpose;
  if (purpose == Purpose::use) charge.set_used(bytes);
  return charge;
}

void AccountTree::add(Party& party, DeviceIndex device, Purpose purpose, Bytes amount, Ticket ticket) {
  if (purpose == Purpose::placement) {
    auto& placed = capacities_[device].placed;
    return is_refund(amount) ? void(placed.erase(&party)) : void(placed.insert(&party));
  }
  if (purpose == Purpose::context) {
    capacities_[device].set_aside += amount;
    listener_(*machine_, device, is_refund(amount));
  }
  if (purpose == Purpose::context || purpose == Purpose::overhead) {
    party.accounts[device].overhead += amount;
    return listener_(party, device, false);
  }
  const Column column = purpose == Purpose::reservation ? Column::floor : Column::charged;
  propagate(on(device), party, column, amount, [&](Party& above, Account& account, Account after) {
    if (account.weight() == 0) after.since = ticket;
    invariant(!is_refund(after.charged) && !is_refund(after.floor), "no more is refunded than was charged");
    invariant(after.used <= after.charged, "what is used is charged");
    if (above.is_outermost_job() && (account.weight() == 0) != (after.weight() == 0)) {
      auto& holding = capacities_[device].holding;
      after.weight() == 0 ? void(holding.erase(&above)) : void(holding.insert(&above));
    }
    account = after;
    update_meter(above, device);
    listener_(above, device, is_refund(amount));
    return true;
  });
}

void AccountTree::add_used(Party& party, DeviceIndex device, Bytes amount) const {
  for (Party* above = &party; above != nullptr; above = above->parent.get()) {
    add_to_used(above->accounts[device], amount);
    update_meter(*above, device);
    for (const PartyRef& group : above->groups) add_to_used(group->accounts[device], amount);
  }
  listener_(party, device, false);  // what a user uses can change the order of the queue
}

// A user's meter counts their outermost jobs, so a guarantee that they do not use costs them nothing.
void AccountTree::update_meter(Party& party, DeviceIndex device) const {
  if (party.scope != Scope::job) return;
  Account& account = party.accounts[device];
  const Bytes change = std::max(account.promise(), account.used) - account.metered;
  if (change == 0) return;
  account.metered += change;
  party.use.add_held(now_, change);
  if (party.is_outermost_job()) party.parent->use.add_held(now_, change);
}

void AccountTree::set_budget(DeviceIndex device, Bytes budget, Bytes usable) {
  capacities_[device].usable = usable;
  set_ceiling(*machine_, device, budget);
}

void AccountTree::set_unmanaged(DeviceIndex device, Bytes bytes, Bytes permanent) {
  capacities_[device].permanent = permanent;
  listener_(*machine_, device, bytes < std::exchange(capacities_[device].unmanaged, bytes));
}

void AccountTree::set_ceiling(Party& party, DeviceIndex device, Bytes ceiling, Bytes max_reserve) {
  party.accounts[device].ceiling = ceiling;
  party.accounts[device].max_reserve = max_reserve;
  listener_(party, device, true);
}

void AccountTree::set_guarantee(Party& user, DeviceIndex device, Bytes bytes) {
  const Bytes change = bytes - user.accounts[device].floor;
  capacities_[device].guaranteed += change;
  add(user, device, Purpose::reservation, change, 0);
}

void AccountTree::set_groups(Party& outermost_job, std::vector<PartyRef> groups) {
  if (groups == outermost_job.groups) return;
  for (const DeviceIndex device : devices_) {
    const Account& job = outermost_job.accounts[device];
    for (const PartyRef& group : outermost_job.groups) {
      group->accounts[device].charged -= job.weight();
      group->accounts[device].used -= job.used;
      listener_(*group, device, true);
    }
    for (const PartyRef& group : groups) {
      group->accounts[device].charged += job.weight();
      add_to_used(group->accounts[device], job.used);
    }
  }
  outermost_job.groups = std::move(groups);
}

void AccountTree::forget_unspent(DeviceSet devices) {
  for (Party* party : parties_) {
    for (const DeviceIndex device : devices) party->accounts[device].unspent = 0;
  }
}

void AccountTree::note_unspent(Party& holder, DeviceIndex device, Bytes bytes) {
  propagate([&](const Party& party) { return party.accounts[device].without_unspent(); }, holder,
            Column::charged, -bytes,
            [&](Party& party, const Account& before, const Account& after) {
              party.accounts[device].unspent += before.charged - after.charged;
              return true;
            });
}

Bytes AccountTree::ceiling(const Party& party, DeviceIndex device) const {
  Bytes tightest = std::min(capacities_[device].usable, party.user().total_limit);
  for (const Party* above = &party; above != nullptr; above = above->parent.get()) {
    tightest = std::min(tightest, above->accounts[device].ceiling);
    for (const PartyRef& group : above->groups)
      tightest = std::min(tightest, group->accounts[device].ceiling);
  }
  return tightest;
}

}  // namespace gb
