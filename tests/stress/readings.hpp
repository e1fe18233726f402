// What the stress tests are told, and what they read off a daemon, cheaply enough to do so thousands of
// times.
#pragma once

#include <filesystem>

#include "client/session/session.hpp"
#include "proto/system/environment.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {

inline std::uint64_t setting(const char* variable, std::uint64_t otherwise) {
  const std::string text = environment(variable);
  return text.empty() ? otherwise : std::stoull(text);
}

inline pb::Snapshot snapshot_of(const std::string& socket) {
  pb::Snapshot snapshot;
  snapshot.ParseFromString(ClientSession(socket, message::Role::observer).call(message::Report{}).bytes);
  return snapshot;
}

inline std::size_t descriptors_of(pid_t pid) {
  const std::filesystem::directory_iterator entries("/proc/" + std::to_string(pid) + "/fd");
  return std::distance(begin(entries), end(entries));
}

// Reads until it is as expected, or it has been too long. For EXPECT_EQ, which then shows the difference.
template <class Read, class Value>
Value settled(Read read, const Value& expected) {
  Value last{};
  (void)eventually([&] { return (last = read()) == expected; });
  return last;
}

}  // namespace gb::test
