#include "client/launch/keeper.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "client/launch/environment.hpp"
#include "client/session/session.hpp"
#include "proto/model/text.hpp"
#include "proto/system/diagnostics.hpp"
#include "proto/system/signals.hpp"

namespace gb::launch {
namespace {

constexpr int not_executable = 126;
constexpr int not_found = 127;

// Carries another signal's number to the keeper, which alone knows that the command's pid is still its own.
// The number is negated if a terminal sent it to our whole process group.
int relay_signal() {
  return SIGRTMIN;
}

// The signals that `run` forwards: all but faults and the job-control stops, with which a terminal halts
// `run` and its command together.
sigset_t taken_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGTSTP, SIGTTIN, SIGTTOU})
    sigdelset(&signals, signal);
  return signals;
}

// The signal state that `run` was started with, which the command inherits.
struct SignalState {
  sigset_t mask{};
  struct sigaction on_child{};
};

std::pair<Fd, Fd> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot create a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

void close_all_but(std::vector<int> kept) {
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    open.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : open) {
    if (std::ranges::find(kept, descriptor) == kept.end()) close(descriptor);
  }
}

class Keeper {
 public:
  Keeper(ProcessTree::Plan plan, Fd report)
      : plan_(std::move(plan)),
        report_(std::move(report)),
        session_(std::make_unique<ClientSession>(plan_.socket, message::Role::launcher, plan_.job_token)) {
    if (!session_->welcome().warning.empty())
      throw Error(Cause::failed, "the job ended before its command could start");
  }

  void keep(const SignalState& original) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    start_command(original);
    const pid_t first_group = getpgrp();
    // The keeper may outlive `run`, so it gives up the terminal, the working directory, and any pipe whose
    // reader is waiting for its end.
    setsid();
    prctl(PR_SET_NAME, "gpubudget-job");
    std::filesystem::current_path("/");
    close_all_but({report_.get(), plan_.lifeline, session_->borrow()->socket()});

    const sigset_t awaited = signal_set({SIGCHLD, relay_signal()});
    while (reap()) {
      siginfo_t signal{};
      const bool is_relayed = sigwaitinfo(&awaited, &signal) == relay_signal() && signal.si_code == SI_QUEUE;
      if (is_relayed && command_ > 0) deliver(signal.si_value.sival_int, first_group);
    }
  }

 private:
  // A signal from the terminal has already reached the command, unless the command has moved to a process
  // group of its own, as `timeout` does.
  void deliver(int relayed, pid_t first_group) const {
    if (relayed > 0) {
      kill(command_, relayed);
    } else if (const pid_t group = getpgid(command_); group > 0 && group != first_group) {
      killpg(group, -relayed);
    }
  }

  // Plain fork and execvp, for the shell's rules: a script with no #! line runs too.
  void start_command(const SignalState& original) {
    auto [failed, tell_failed] = make_pipe();
    const std::vector<char*> argv = argv_of(plan_.command);
    command_ = fork();
    if (command_ < 0) throw_errno("cannot start " + quote(plan_.command[0]));
    if (command_ == 0) {
      sigaction(SIGCHLD, &original.on_child, nullptr);
      pthread_sigmask(SIG_SETMASK, &original.mask, nullptr);
      execvp(argv[0], argv.data());
      const int error = errno;
      say("cannot run " + quote(argv[0]) + ": " +
          (error == ENOENT ? "command not found" : errno_text(error)));
      write_fully(tell_failed.get(), std::as_bytes(std::span(&error, 1)), "to the keeper");
      _exit(error == ENOENT ? not_found : not_executable);
    }
    tell_failed = {};
    std::array<std::byte, 1> any{};
    ending_.started = read_fully(failed.get(), any, "from the command") == 0;
  }

  // Collects the processes that have ended, and tells `run` when the command has. False once none is left.
  bool reap() {
    const bool was_running = command_ > 0;
    int status = 0;
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
      if (reaped != command_) continue;
      ending_.wait_status = status;
      command_ = -1;
    }
    ending_.descendants_remain = reaped == 0;
    // First, so that the job is off the books by the time that `run` returns.
    if (!ending_.descendants_remain) session_.reset();
    if (was_running && command_ < 0 && write(report_.get(), &ending_, sizeof ending_) < 0) report_ = {};
    return ending_.descendants_remain;
  }

  ProcessTree::Plan plan_;
  Fd report_;
  std::unique_ptr<ClientSession> session_;
  pid_t command_ = -1;
  ProcessTree::Ending ending_;
};

}  // namespace

ProcessTree::ProcessTree(Plan plan) {
  const sigset_t taken = taken_signals();
  SignalState original;
  const struct sigaction by_default{};
  pthread_sigmask(SIG_BLOCK, &taken, &original.mask);
  sigaction(SIGCHLD, &by_default, &original.on_child);
  signals_ = Fd(signalfd(-1, &taken, SFD_CLOEXEC));
  auto [report, tell_report] = make_pipe();
  report_ = std::move(report);
  keeper_ = signals_ ? fork() : -1;
  if (keeper_ < 0) throw_errno("cannot start the job");
  if (keeper_ > 0) return;
  try {
    Keeper(std::move(plan), std::move(tell_report)).keep(original);
    _exit(0);
  } catch (const std::exception& error) {
    say(error.what());
    _exit(exit_code::of(cause_of(error)));
  }
}

void ProcessTree::forward_signal() const {
  signalfd_siginfo signal{};
  if (read(signals(), &signal, sizeof signal) != sizeof signal) return;
  const auto number = static_cast<int>(signal.ssi_signo);
  if (number == SIGCHLD || static_cast<pid_t>(signal.ssi_pid) == getpid()) return;
  // A hang-up may be sent to the session's leader alone.
  const bool went_to_the_group = signal.ssi_code == SI_KERNEL && number != SIGHUP && number != SIGALRM;
  sigqueue(keeper_, relay_signal(), {.sival_int = went_to_the_group ? -number : number});
}

ProcessTree::Ending ProcessTree::ending() const {
  const sigset_t interruptions = signal_set({SIGINT, SIGTERM, SIGQUIT, SIGHUP});
  signalfd(signals(), &interruptions, 0);

  Ending ending;
  const bool was_told =
      read_fully(ended(), std::as_writable_bytes(std::span(&ending, 1)), "from the keeper") == sizeof ending;
  // If the keeper failed or was killed, its status is the best that is known.
  if (!ending.descendants_remain) waitpid(keeper_, was_told ? nullptr : &ending.wait_status, 0);
  return ending;
}

int end_like(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  (void)std::fflush(nullptr);
  prctl(PR_SET_DUMPABLE, 0);  // the command's core is the one that matters
  (void)std::signal(signal, SIG_DFL);
  const sigset_t only = signal_set({signal});
  (void)raise(signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  constexpr int as_in_a_shell = 128;
  return as_in_a_shell + signal;
}

}  // namespace gb::launch
