#include "proto/system/names.hpp"

#include <grp.h>
#include <pwd.h>

#include <cerrno>
#include <charconv>
#include <vector>

#include "proto/model/quantity.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

struct Entry {
  std::uint32_t id;
  std::string name;
};

Entry entry_of(const passwd& user) {
  return {user.pw_uid, user.pw_name};
}
Entry entry_of(const group& found) {
  return {found.gr_gid, found.gr_name};
}

template <class Key, class Record>
std::optional<Entry> look_up(int (*get)(Key, Record*, char*, std::size_t, Record**),
                             std::type_identity_t<Key> key) {
  for (std::vector<char> space(4 * kib); space.size() <= 16 * mib; space.resize(4 * space.size())) {
    Record record{};
    Record* found = nullptr;
    if (get(key, &record, space.data(), space.size(), &found) == ERANGE) continue;
    if (found != nullptr) return entry_of(record);
    break;
  }
  return std::nullopt;
}

std::optional<std::uint32_t> id_of(const std::optional<Entry>& entry, const std::string& name) {
  if (entry && name.find('\0') == std::string::npos) return entry->id;
  std::uint32_t id = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), id);
  if (error != std::errc() || end != name.data() + name.size()) return std::nullopt;
  return id;
}

std::string name_of(const std::optional<Entry>& entry, std::uint32_t id) {
  return entry ? printable(entry->name) : std::to_string(id);
}

}  // namespace

std::optional<std::uint32_t> find_uid(const std::string& name) {
  return id_of(look_up(getpwnam_r, name.c_str()), name);
}
std::optional<std::uint32_t> find_gid(const std::string& name) {
  return id_of(look_up(getgrnam_r, name.c_str()), name);
}
std::string user_name(std::uint32_t uid) {
  return name_of(look_up(getpwuid_r, uid), uid);
}
std::string group_name(std::uint32_t gid) {
  return name_of(look_up(getgrgid_r, gid), gid);
}

}  // namespace gb
