#include "daemon/server/users.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/names.hpp"

namespace gb {
namespace {

constexpr std::size_t max_cached_names = 65536;

std::uint64_t descriptor_limit() {
  static const std::uint64_t count = [] {
    rlimit limit{};
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : unlimited;
  }();
  return count;
}

// However it is configured, one user never gets all of the daemon's descriptors.
std::uint64_t bound_of(const Bounds& bounds, Resource resource) {
  const std::uint64_t bound = bounds.at(static_cast<std::size_t>(resource));
  return resource == Resource::descriptors ? std::min(bound, descriptor_limit() / 4 * 3) : bound;
}

}  // namespace

Lease::~Lease() {
  for (std::size_t i = 0; user_ && i < counts_.size(); ++i) user_->in_use.at(i) -= counts_.at(i);
}

Lease Users::lease_regardless(const UserRef& user, const std::vector<Resource>& resources) {
  Lease lease;
  lease.user_ = user;
  for (const Resource resource : resources) {
    ++user->in_use.at(static_cast<std::size_t>(resource));
    ++lease.counts_.at(static_cast<std::size_t>(resource));
  }
  return lease;
}

Lease Users::lease(const UserRef& user, const std::vector<Resource>& resources) const {
  for (const Resource resource : resources) {
    const auto i = static_cast<std::size_t>(resource);
    const std::uint64_t bound = bound_of(policy_->settings.bounds, resource);
    if (user->in_use.at(i) >= bound) {
      throw Error(Cause::exhausted,
                  fmt::format("user {0} has too many {1}: the daemon's bound is {2} (bounds.{1})",
                              user->name(), resource_names.at(i), bound));
    }
    if (resource == Resource::descriptors) check_descriptors_to_spare();
  }
  return lease_regardless(user, resources);
}

// The rest are for the journal, /proc, the drivers and the watchdog.
void Users::check_descriptors_to_spare() const {
  std::uint64_t leased = 0;
  for (const auto& [uid, user] : users_)
    leased += user.lock()->in_use.at(static_cast<std::size_t>(Resource::descriptors));
  if (leased < descriptor_limit() / 8 * 7) return;
  throw Error(Cause::exhausted,
              fmt::format("the daemon has no descriptors to spare: its limit is {} (LimitNOFILE)",
                          descriptor_limit()));
}

bool Users::has_plenty(const User& user, Resource resource) const {
  return user.in_use.at(static_cast<std::size_t>(resource)) <
         bound_of(policy_->settings.bounds, resource) / 2;
}

UserRef Users::get(std::uint32_t uid) {
  if (UserRef known = users_[uid].lock()) return known;
  const auto forget = [this](User* user) { users_.erase(std::unique_ptr<User>(user)->uid); };
  UserRef user(new User{.uid = uid, .party = books_->open(Scope::user, uid, name_of(uid))}, forget);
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

void Users::enrol(Party& job) const {
  std::vector<PartyRef> found;
  for (const auto& [gid, group] : groups_) {
    if (std::ranges::find(job.gids, gid) != job.gids.end()) found.push_back(group);
  }
  books_->set_groups(job, std::move(found));
}

void Users::apply_policy(User& user) {
  const Section& section = policy_->user(user.uid);
  if (!section.name.empty() && !names_.contains(user.uid)) user.party->name = printable(section.name);
  for (const DeviceIndex device : books_->devices()) {
    books_->set_ceiling(*user.party, device, policy_->bytes(section.limit, device, unlimited),
                        policy_->bytes(section.max_reserve, device, unlimited));
    books_->set_guarantee(*user.party, device, policy_->bytes(section.guarantee, device, 0));
  }
}

void Users::apply_policy() {
  for (const UserRef& user : all()) apply_policy(*user);
  names_.clear();
  std::vector<UserRef> configured;
  configured.reserve(policy_->users.size());
  for (const auto& [uid, section] : policy_->users) configured.push_back(get(uid));
  configured_ = std::move(configured);

  const auto outgoing = groups_;  // no party may end while the books' list is being walked
  std::erase_if(groups_, [&](const auto& group) { return !policy_->groups.contains(group.first); });
  for (const auto& [gid, section] : policy_->groups) {
    PartyRef& group = groups_[gid];
    if (!group) group = books_->open(Scope::group, gid, printable(section.name));
    for (const DeviceIndex device : books_->devices()) {
      books_->set_ceiling(*group, device, policy_->bytes(section.limit, device, unlimited));
    }
  }
  for (Party* party : books_->parties()) {
    if (party->is_outermost_job()) enrol(*party);
  }
}

Task<> Users::learn_name(std::uint32_t uid) {
  if (names_.contains(uid)) co_return;
  std::string name;
  co_await look_up([&] { name = user_name(uid); });
  if (names_.size() >= max_cached_names) names_.clear();
  names_[uid] = name;
  if (const auto user = users_.find(uid); user != users_.end()) user->second.lock()->party->name = name;
}

std::string Users::name_of(std::uint32_t uid) const {
  const auto found = names_.find(uid);
  return found != names_.end() ? found->second : std::to_string(uid);
}

}  // namespace gb
