#include "client/hooks/governor.hpp"

#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>

#include "client/hooks/entry.hpp"
#include "proto/wire/address.hpp"

namespace gb::hooks {
namespace {

// How long a refusal is put off for a destruction that the driver does on another thread.
constexpr int max_refund_polls = 50;
constexpr timespec refund_poll_interval{.tv_nsec = 1'000'000};

// Around anything that makes system calls: the program's errno stays its own, and a cancelled thread does
// not unwind through us.
class Discreet {
 public:
  Discreet() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  Discreet(const Discreet&) = delete;
  Discreet& operator=(const Discreet&) = delete;
  ~Discreet() {
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

 private:
  int errno_ = errno;
  int cancel_state_ = 0;
};

// Standard error may be a pipe that nobody reads.
void warn(std::string_view cause, std::string_view consequence) noexcept {
  const auto part = [](std::string_view text) { return iovec{const_cast<char*>(text.data()), text.size()}; };
  const std::array parts{part("gpubudget: warning: "), part(cause), part("; "), part(consequence),
                         part("\n")};
  sigset_t sigpipe;
  sigset_t before;
  sigemptyset(&sigpipe);
  sigaddset(&sigpipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
  const timespec at_once{};
  if (writev(STDERR_FILENO, parts.data(), parts.size()) < 0 && errno == EPIPE)
    sigtimedwait(&sigpipe, nullptr, &at_once);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

constinit ForkLocal<Governor> Governor::instance;

void warn_of_too_many_drivers() noexcept {
  warn("this program uses too many loaders or drivers", "one of them is not governed");
}

void warn_of_unknown_variant(std::string_view name) noexcept {
  const Discreet discreet;
  warn(name, "this program uses a form of it that is newer than gpubudget, and is not governed");
}

Governor* Governor::create() noexcept {
  const Discreet discreet;
  try {
    return &instance.get();
  } catch (const std::exception&) {
    return nullptr;
  }
}

Governor::Governor() {
  if (!environment(disable_variable).empty()) return;
  try {
    session_ = std::make_unique<Session>("", message::Role::holder);
    session_->stay_in_touch();
    if (session_->welcome().tally) tally_ = &session_->page().tally;
    if (!session_->welcome().warning.empty())
      warn(session_->welcome().warning, "this program is governed as a job of its own");
  } catch (const std::exception& error) {
    // Whoever started a job asked for its limit, and would rather see it fail than run without.
    const std::string mode = environment(no_daemon_variable);
    // And a daemon that turns a program away must not thereby lift its limits.
    const auto* ours = dynamic_cast<const Error*>(&error);
    const bool is_absent = ours != nullptr && ours->cause() == Cause::no_daemon;
    refuses_all_ = !is_absent || !environment(job_variable).empty() || mode == "refuse";
    if (refuses_all_) {
      warn(error.what(), "this program's GPU allocations are refused");
    } else if (mode != "quiet") {
      warn(error.what(), "this program's GPU memory is not governed");
    }
  }
}

const DeviceInfo* Governor::identify(const DeviceInfo& seen) const {
  if (!session_) return nullptr;
  const std::vector<DeviceInfo>& managed = session_->welcome().devices;
  const auto found =
      std::ranges::find_if(managed, [&](const DeviceInfo& device) { return same_device(device, seen); });
  return found != managed.end() ? &*found : nullptr;
}

Bytes Governor::available(DeviceIndex device) noexcept {
  const Discreet discreet;
  try {
    return std::min(session_->call(message::Available{device}).value, ceiling(device));
  } catch (const std::exception&) {
    return session_->page().lines[device].unspent();
  }
}

bool Governor::spend(DeviceIndex device, Bytes size, Attempt attempt) {
  return static_cast<bool>(session_->ask(message::Spend{
      .demand = {.size = {size}, .devices = DeviceSet::only(device), .wait = session_->welcome().wait},
      .one_buffer = attempt == Attempt::one_buffer,
      .trial = attempt == Attempt::trial}));
}

bool Governor::ask(DeviceIndex device, Bytes size, Attempt attempt) noexcept {
  const Discreet discreet;
  try {
    const bool could_fit = size <= ceiling(device) &&
                           (attempt != Attempt::one_buffer || size <= this->device(device).max_alloc_bytes);
    if (could_fit && attempt != Attempt::trial && refund_expected_) {
      for (int poll = 0; poll < max_refund_polls; ++poll) {
        if (spend(device, size, Attempt::trial)) return true;
        nanosleep(&refund_poll_interval, nullptr);
      }
      refund_expected_ = false;
    }
    return spend(device, size, attempt);
  } catch (const std::exception& error) {
    if (!warned_of_loss_.exchange(true))
      warn(error.what(), "what this program asks for beyond its credit is refused");
    return false;
  }
}

void Governor::tell(const message::Notice& notice) noexcept {
  const Discreet discreet;
  try {
    if (session_) session_->call(notice);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it was only for the summary
  }
}

void Governor::note_unmanaged(const std::string& device_name) noexcept {
  if (!noted_unmanaged_.exchange(true)) tell({.unmanaged_device = device_name});
}

}  // namespace gb::hooks
