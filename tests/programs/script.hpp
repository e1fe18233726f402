// The loop of a program that does as it is told: a command on each line in, an answer on each line out.
// It knows the commands about the process itself, and a program adds its own.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace gb::test {

class Arguments {
 public:
  explicit Arguments(const std::string& line) : words_(line) {}

  std::string word() {
    std::string next;
    words_ >> next;
    return next;
  }
  // "8M" is 8 MiB.
  std::uint64_t number(std::uint64_t otherwise = 0) {
    const std::string next = word();
    if (next.empty()) return otherwise;
    return std::stoull(next, nullptr, 0) << (next.back() == 'M' ? 20U : 0U);
  }
  std::string rest() {
    std::string text;
    std::getline(words_, text);
    return text;
  }

 private:
  std::istringstream words_;
};

using Commands = std::map<std::string, std::function<std::string(Arguments&)>>;

// Unbuffered, so that a line meant for whoever comes after a fork or an exec is still there for them.
inline bool read_line(std::string& line, int from = STDIN_FILENO) {
  line.clear();
  for (char c = 0; read(from, &c, 1) == 1; line += c) {
    if (c == '\n') return true;
  }
  return false;
}

inline void answer(const std::string& text) {
  std::cout << text + "\n" << std::flush;
}

inline int obey(Commands commands) {
  const auto carry_out = [&](const std::string& line) -> std::string {
    Arguments arguments(line);
    try {
      return commands.at(arguments.word())(arguments);
    } catch (const std::exception& error) {
      std::string text = std::string("error: ") + error.what();
      std::ranges::replace(text, '\n', ' ');
      return text;
    }
  };
  commands["pid"] = [](Arguments&) { return std::to_string(getpid()); };
  commands["close-descriptors"] = [](Arguments&) {
    closefrom(3);
    return "ok";
  };
  commands["exec"] = [](Arguments& arguments) {
    execl("/bin/sh", "sh", "-c", arguments.rest().c_str(), nullptr);
    return "error: exec failed";
  };
  // The child carries the commands out, which semicolons divide, and exits; then the parent answers.
  commands["in-child"] = [&](Arguments& arguments) {
    if (fork() == 0) {
      std::istringstream lines(arguments.rest());
      for (std::string line; std::getline(lines, line, ';');) answer(carry_out(line));
      _exit(0);
    }
    int status = 0;
    wait(&status);
    return status == 0 ? "ok" : "error: the child died";
  };
  // The child carries the command out, answers, and keeps what it got until it is killed.
  commands["in-idle-child"] = [&](Arguments& arguments) -> std::string {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) return "error: pipe failed";
    if (fork() == 0) {
      const std::string line = carry_out(arguments.rest()) + "\n";
      _exit(write(ends[1], line.data(), line.size()) < 0 ? 1 : pause());
    }
    close(ends[1]);
    std::string line;
    const bool has_answered = read_line(line, ends[0]);
    close(ends[0]);
    return has_answered ? line : "error: the child died";
  };
  // A child that does nothing, and so keeps a copy of every descriptor. Answers with its pid.
  commands["fork-idle"] = [](Arguments&) {
    const pid_t child = fork();
    if (child == 0) _exit(pause());
    return std::to_string(child);
  };
  for (std::string line; read_line(line);) answer(carry_out(line));
  return 0;
}

}  // namespace gb::test
