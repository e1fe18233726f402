// A real process under a test's control, in a process group of its own that dies with the test.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "proto/system/handles.hpp"

namespace gb::test {

using Words = std::vector<std::string>;
Words operator+(Words a, const Words& b);

struct Identity {
  uid_t uid;
  std::vector<gid_t> gids;  // the first is the primary one
};

struct Launch {
  std::map<std::string, std::optional<std::string>> environment;  // on top of ours; nullopt unsets
  std::optional<Identity> identity;
  std::vector<int> descriptors;  // it gets these as 3, 4 and so on
};

struct Outcome {
  int code = 0;  // minus the signal, if one ended it
  std::string out;
  std::string err;
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

class Child {
 public:
  Child(const Words& command, const Launch& launch = {});
  Child(Child&& other) noexcept;
  Child& operator=(Child&&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const;
  // Stops its whole process group, as Ctrl-Z does, and returns once the child itself has stopped.
  void suspend() const;
  void resume() const;

  void say(const std::string& line) const;
  // The next line of standard output. Throws at its end, or after a long time.
  std::string hear();
  std::string ask(const std::string& line);
  [[nodiscard]] bool has_spoken() const;
  [[nodiscard]] std::string errors() const;

  // Closes its input, and waits for its end.
  Outcome finish();

 private:
  bool read_more();

  pid_t pid_ = -1;
  bool reaped_ = false;
  Fd input_;
  Fd output_;
  Fd errors_;
  std::string heard_;
};

inline Outcome run(const Words& command, const Launch& launch = {}) {
  return Child(command, launch).finish();
}

// Polls. The deadline is only there to end a test that has failed.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);
// Whether it comes to write this on standard error.
[[nodiscard]] bool logs(const Child& child, const std::string& text);
[[nodiscard]] bool becomes_stopped(pid_t pid);

}  // namespace gb::test
