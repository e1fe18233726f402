#include "daemon/core/users.hpp"

#include <fmt/format.h>

#include "daemon/ledger/invariant.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {

Lease::Lease(UserRef user, std::initializer_list<Resource> resources) : user_(std::move(user)) {
  for (const Resource resource : resources) {
    ++user_->in_use.at(static_cast<std::size_t>(resource));
    ++counts_.at(static_cast<std::size_t>(resource));
  }
}

Lease::~Lease() {
  for (std::size_t i = 0; user_ && i < counts_.size(); ++i) user_->in_use.at(i) -= counts_.at(i);
}

// However it is configured, one user never gets all of the daemon's descriptors.
std::uint64_t Users::bound_of(Resource resource) const {
  const std::uint64_t bound = policy_->settings.bounds.at(static_cast<std::size_t>(resource));
  return resource == Resource::descriptors ? std::min(bound, descriptor_limit_ / 4 * 3) : bound;
}

Lease Users::lease(const UserRef& user, std::initializer_list<Resource> resources) const {
  for (const Resource resource : resources) {
    const auto i = static_cast<std::size_t>(resource);
    if (user->in_use.at(i) >= bound_of(resource)) {
      throw Error(Cause::exhausted,
                  fmt::format("user {0} has too many {1}: the daemon's bound is {2} (bounds.{1})",
                              user->name(), resource_names.at(i), bound_of(resource)));
    }
    if (resource != Resource::descriptors) continue;
    // Nor do all users together: the last eighth is for the journal, /proc, the drivers and the watchdog.
    std::uint64_t leased = 0;
    for (const auto& [uid, each] : users_) leased += each.lock()->in_use.at(i);
    if (leased >= descriptor_limit_ / 8 * 7) {
      throw Error(Cause::exhausted,
                  fmt::format("the daemon has no descriptors to spare: its limit is {} (LimitNOFILE)",
                              descriptor_limit_));
    }
  }
  return {user, resources};
}

UserRef Users::get(std::uint32_t uid) {
  if (UserRef known = users_[uid].lock()) return known;
  const auto forget = [this](User* user) { users_.erase(std::unique_ptr<User>(user)->uid); };
  UserRef user(new User{.uid = uid, .party = tree_->open(Scope::user, uid, name_of(uid))}, forget);
  users_[uid] = user;
  apply_policy(*user);
  return user;
}

UserRef Users::find(std::string_view name) const {
  for (const UserRef& user : all()) {
    if (user->name() == name || std::to_string(user->uid) == name) return user;
  }
  return nullptr;
}

std::vector<UserRef> Users::all() const {
  std::vector<UserRef> users;
  users.reserve(users_.size());
  for (const auto& [uid, user] : users_) users.push_back(user.lock());
  return users;
}

void Users::join_groups(Party& job, std::vector<std::uint32_t> gids) const {
  std::vector<PartyRef> found;
  for (const auto& [gid, group] : groups_) {
    if (std::ranges::find(gids, gid) != gids.end()) found.push_back(group);
  }
  job.gids = std::move(gids);
  tree_->set_groups(job, std::move(found));
}

void Users::apply_policy(User& user) {
  const Section& section = policy_->user(user.uid);
  if (!section.name.empty() && !knows_name(user.uid)) user.party->name = printable(section.name);
  for (const DeviceIndex device : tree_->devices()) {
    tree_->set_ceiling(*user.party, device, policy_->bytes(section.limit, device, unlimited),
                       policy_->bytes(section.max_reserve, device, unlimited));
    const Bytes floor = user.party->accounts[device].floor;
    tree_->set_guarantee(*user.party, device, std::min(floor, policy_->bytes(section.guarantee, device, 0)));
  }
}

void Users::apply_policy() {
  for (const UserRef& user : all()) apply_policy(*user);
  std::vector<UserRef> configured;
  configured.reserve(policy_->users.size());
  for (const auto& [uid, section] : policy_->users) configured.push_back(get(uid));
  configured_ = std::move(configured);
  owing_ = tree_->devices();

  const auto outgoing = groups_;  // no party may end while the list of parties is being walked
  std::erase_if(groups_, [&](const auto& group) { return !policy_->groups.contains(group.first); });
  for (const auto& [gid, section] : policy_->groups) {
    PartyRef& group = groups_[gid];
    if (!group) group = tree_->open(Scope::group, gid, printable(section.name));
    for (const DeviceIndex device : tree_->devices())
      tree_->set_ceiling(*group, device, policy_->bytes(section.limit, device, unlimited));
  }
  for (Party* party : tree_->parties()) {
    if (party->is_outermost_job()) join_groups(*party, party->gids);
  }
}

Bytes Users::owed(const User& user, DeviceIndex device) const {
  return policy_->bytes(policy_->user(user.uid).guarantee, device, 0) - user.party->accounts[device].floor;
}

void Users::fund_guarantees(DeviceIndex device) {
  const Account& all = tree_->machine().accounts[device];
  owing_.bits &= ~DeviceSet::only(device).bits;
  for (const UserRef& user : configured_) {
    const Account& own = user->party->accounts[device];
    const Bytes guarantee = own.floor + owed(*user, device);
    const Bytes others = all.charged - own.weight();
    // A floor rises only into memory that is really free. It falls, as far as the user has not drawn on it,
    // when the budget was lowered under it; but a stranger who comes later does not take it away.
    const Bytes in_memory =
        std::max(own.weight(), saturating_sub(tree_->capacity(device).grantable(), others));
    const Bytes in_budget = std::max(own.charged, saturating_sub(all.ceiling, others));
    const Bytes floor = std::min({guarantee, in_memory, in_budget});
    if (floor < guarantee) owing_.insert(device);
    if (floor == own.floor) continue;
    const Bytes before = all.charged;
    tree_->set_guarantee(*user->party, device, floor);
    invariant(all.charged <= before || !tree_->is_overcommitted(device),
              "a guarantee is funded from free room");
    ledger_->review();
  }
}

void Users::set_name(std::uint32_t uid, const std::string& name) {
  if (names_.size() >= max_names) names_.clear();
  names_[uid] = name;
  if (const auto user = users_.find(uid); user != users_.end()) user->second.lock()->party->name = name;
}

std::string Users::name_of(std::uint32_t uid) const {
  const auto found = names_.find(uid);
  return found != names_.end() ? found->second : std::to_string(uid);
}

}  // namespace gb
