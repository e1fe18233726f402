#include "daemon/monitor/user_database.hpp"

#include "proto/system/names.hpp"

namespace gb {

Task<> UserDatabase::look_up_user(std::uint32_t uid) {
  std::string name;
  co_await worker_.run([&] { name = user_name(uid); });
  users_->set_name(uid, name);
  answered_.wake_all();
}

void UserDatabase::ask_for_name(std::uint32_t uid) {
  if (asked_.size() >= Users::max_names) asked_.clear();
  // Users bounds its names too, and may have dropped this one since it was looked up.
  const bool was_dropped = !users_->knows_name(uid) && !is_busy();
  if (asked_.insert(uid).second || was_dropped)
    spawn(*io_, look_up_user(uid), [](const std::exception_ptr&) {});
}

Task<> UserDatabase::learn_name(std::uint32_t uid) {
  ask_for_name(uid);
  if (users_->knows_name(uid)) co_return;
  Wait wait(*io_, name_timeout, answered_);
  while (!users_->knows_name(uid) && !wait.is_over() && !hangs()) co_await wait.sleep();
}

Task<std::string> UserDatabase::name_of_group(std::uint32_t gid) {
  const auto name = std::make_shared<std::string>();
  const std::function<void()> lookup = [name, gid] { *name = group_name(gid); };
  bool is_answered = false;
  if (!hangs()) is_answered = co_await run(lookup, name_timeout);
  co_return is_answered ? *name : std::to_string(gid);
}

}  // namespace gb
