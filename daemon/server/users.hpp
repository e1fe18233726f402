// Each user's account under the policy in force, and their share of the daemon's own resources.
// Bounds are per uid, so more connections buy nothing.
#pragma once

#include "daemon/async/asio.hpp"
#include "daemon/config/policy.hpp"
#include "daemon/ledger/books.hpp"

namespace gb {

struct User {
  std::uint32_t uid = 0;
  PartyRef party;
  Bounds in_use{};
  Bytes queued_bytes = 0;  // replies that their connections have not read

  [[nodiscard]] const std::string& name() const { return party->name; }
};
using UserRef = std::shared_ptr<User>;

// Some of a user's bounded resources; destroying it gives them back.
class Lease {
 public:
  Lease() = default;
  Lease(Lease&& other) noexcept = default;
  Lease& operator=(Lease other) noexcept {
    std::swap(user_, other.user_);
    std::swap(counts_, other.counts_);
    return *this;
  }
  ~Lease();

 private:
  friend class Users;
  UserRef user_;
  Bounds counts_{};
};

class Users {
 public:
  Users(Books& books, const Policy& policy) : books_(&books), policy_(&policy) {}

  UserRef get(std::uint32_t uid);
  // Only users who hold something, are connected or are configured can be found.
  [[nodiscard]] UserRef find(std::string_view name) const;
  [[nodiscard]] std::vector<UserRef> all() const;
  // Makes an outermost job weigh on those of its groups that have a shared limit.
  void enrol(Party& job) const;
  [[nodiscard]] const std::map<std::uint32_t, PartyRef>& groups() const { return groups_; }

  // One of each resource that is listed. Throws Cause::exhausted.
  [[nodiscard]] Lease lease(const UserRef& user, const std::vector<Resource>& resources) const;

  // For what an earlier daemon granted.
  [[nodiscard]] static Lease lease_regardless(const UserRef& user, const std::vector<Resource>& resources);

  // Whether the user has less than half of their bound.
  [[nodiscard]] bool has_plenty(const User& user, Resource resource) const;

  // After the policy changed.
  void apply_policy();

  // The user database may be slow, so it is asked on a thread of its own.
  Task<> learn_name(std::uint32_t uid);
  Task<> look_up(std::function<void()> work) { return run_on(lookups_, std::move(work)); }
  [[nodiscard]] std::string name_of(std::uint32_t uid) const;

 private:
  void apply_policy(User& user);
  void check_descriptors_to_spare() const;

  Books* books_;
  const Policy* policy_;
  std::map<std::uint32_t, std::weak_ptr<User>> users_;
  std::vector<UserRef> configured_;
  std::map<std::uint32_t, PartyRef> groups_;
  std::map<std::uint32_t, std::string> names_;
  asio::thread_pool lookups_{1};
};

}  // namespace gb
