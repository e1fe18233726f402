// Lookups of users and groups. They may go to a directory server that hangs, so they run on a thread of their
// own, and nobody waits for one without a bound.
#pragma once

#include <set>

#include "daemon/async/wait.hpp"
#include "daemon/async/worker.hpp"
#include "daemon/core/users.hpp"

namespace gb {

class UserDatabase {
 public:
  // After this long, a user or group goes by its number until the answer comes.
  static constexpr Millis name_timeout = 2000;

  UserDatabase(asio::io_context& io, Users& users) : io_(&io), users_(&users) {}

  void ask_for_name(std::uint32_t uid);
  // The same, and waits for it. Returns at once for a user whose name is known, even if it is being looked up
  // again.
  Task<> learn_name(std::uint32_t uid);
  Task<std::string> name_of_group(std::uint32_t gid);
  // Has each name looked up again when its user next connects.
  void expire_names() { asked_.clear(); }

  // False if it has not finished in time. It then goes on by itself, so it must own what it writes to.
  Task<bool> run(std::function<void()> lookup, Millis timeout) {
    return within(*io_, worker_.run(std::move(lookup)), timeout);
  }
  [[nodiscard]] bool is_busy() const { return worker_.is_awaited(); }

 private:
  Task<> look_up_user(std::uint32_t uid);
  [[nodiscard]] bool hangs() const { return worker_.busy_for() >= name_timeout; }

  asio::io_context* io_;
  Users* users_;
  std::set<std::uint32_t> asked_;
  WaitList answered_;
  Worker worker_;
};

}  // namespace gb
