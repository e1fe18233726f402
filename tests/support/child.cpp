#include "tests/support/child.hpp"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <thread>

#include "proto/model/error.hpp"
#include "proto/model/quantity.hpp"

namespace gb::test {
namespace {

constexpr std::chrono::milliseconds patience = std::chrono::minutes(2);

std::array<Fd, 2> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Taken at the start, since some OpenCL loaders cut their variables short in place.
const Words first_environment = [] {
  Words entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}();

Words environment_for(const Launch& launch) {
  Words entries;
  for (const std::string& text : first_environment) {
    if (!launch.environment.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : launch.environment) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

bool become(const Identity& identity) {
  return setgroups(identity.gids.size(), identity.gids.data()) == 0 && setgid(identity.gids[0]) == 0 &&
         setuid(identity.uid) == 0 && chdir("/") == 0;
}

}  // namespace

Words operator+(Words a, const Words& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "exit " << outcome.code << "\nstdout: " << outcome.out.substr(0, 4000)
                << "\nstderr: " << outcome.err;
}

Child::Child(const Words& command, const Launch& launch) : errors_(memfd_create("stderr", MFD_CLOEXEC)) {
  (void)std::signal(SIGPIPE, SIG_IGN);
  auto [stdin_read, stdin_write] = make_pipe();
  auto [stdout_read, stdout_write] = make_pipe();
  fcntl(errors_.get(), F_SETFL, O_APPEND);
  Words words = command;
  Words entries = environment_for(launch);
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> envp = pointers_to(entries);
  std::vector<int> passed = launch.descriptors;
  pid_ = fork();
  if (pid_ < 0) throw_errno("fork");
  if (pid_ == 0) {
    setpgid(0, 0);
    dup2(stdin_read.get(), STDIN_FILENO);
    dup2(stdout_write.get(), STDOUT_FILENO);
    dup2(errors_.get(), STDERR_FILENO);
    int next = STDERR_FILENO + 1;
    for (int& each : passed)
      each = fcntl(each, F_DUPFD_CLOEXEC, next + passed.size());  // out of the way first
    for (const int each : passed) dup2(each, next++);
    for (const int number : {SIGPIPE, SIGINT, SIGQUIT, SIGHUP}) (void)std::signal(number, SIG_DFL);
    if (launch.identity && !become(*launch.identity)) _exit(125);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvpe(argv[0], argv.data(), envp.data());
    _exit(127);
  }
  setpgid(pid_, pid_);
  input_ = std::move(stdin_write);
  output_ = std::move(stdout_read);
}

Child::Child(Child&& other) noexcept
    : pid_(std::exchange(other.pid_, -1)),
      reaped_(other.reaped_),
      input_(std::move(other.input_)),
      output_(std::move(other.output_)),
      errors_(std::move(other.errors_)),
      heard_(std::move(other.heard_)) {}

Child::~Child() {
  if (pid_ < 0 || reaped_) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::signal(int number) const {
  if (!reaped_) kill(pid_, number);
}

void Child::suspend() const {
  if (reaped_ || kill(-pid_, SIGSTOP) != 0 || !becomes_stopped(pid_))
    throw Error(Cause::failed, "a child did not stop; its errors: " + errors());
}

void Child::resume() const {
  if (!reaped_) kill(-pid_, SIGCONT);
}

void Child::say(const std::string& line) const {
  const std::string whole = line + "\n";
  write_fully(input_.get(), std::as_bytes(std::span(whole)), "to a child");
}

bool Child::read_more() {
  pollfd output{.fd = output_.get(), .events = POLLIN};
  if (poll(&output, 1, static_cast<int>(patience.count())) == 0)
    throw Error(Cause::failed, "a child says nothing; its errors: " + errors());
  std::array<char, 65536> piece{};
  const ssize_t count = read(output_.get(), piece.data(), piece.size());
  if (count > 0) heard_.append(piece.data(), count);
  return count > 0;
}

std::string Child::hear() {
  while (heard_.find('\n') == std::string::npos) {
    if (!read_more()) throw Error(Cause::failed, "a child ended early; its errors: " + errors());
  }
  std::string line = heard_.substr(0, heard_.find('\n'));
  heard_.erase(0, line.size() + 1);
  return line;
}

std::string Child::ask(const std::string& line) {
  say(line);
  return hear();
}

bool Child::has_spoken() const {
  pollfd output{.fd = output_.get(), .events = POLLIN};
  return !heard_.empty() || poll(&output, 1, 0) > 0;
}

std::string Child::errors() const {
  return read_file("/proc/self/fd/" + std::to_string(errors_.get()), gib).value_or("");
}

Outcome Child::finish() {
  input_ = {};
  while (read_more()) {
  }
  int status = 0;
  waitpid(pid_, &status, 0);
  reaped_ = true;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), std::exchange(heard_, ""), errors()};
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience / 4;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

bool logs(const Child& child, const std::string& text) {
  return eventually([&] { return child.errors().find(text) != std::string::npos; });
}

bool becomes_stopped(pid_t pid) {
  const std::string status = "/proc/" + std::to_string(pid) + "/status";
  return eventually(
      [&] { return read_file(status, mib).value_or("").find("State:\tT") != std::string::npos; });
}

}  // namespace gb::test
