#include "daemon/monitor/linux_host.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/monitor/credit_page_view.hpp"
#include "daemon/monitor/process.hpp"
#include "proto/model/error.hpp"
#include "proto/system/cgroups.hpp"

namespace gb {
namespace {

class MemfdPage final : public CreditPageView {
 public:
  MemfdPage() { page = &mapping_.as<CreditPage>(); }

  // The descriptor carries a lock, which then lives exactly as long as the holder's mapping: closing every
  // descriptor does not drop it, and exec does. It is opened anew, since a duplicate would share our lock.
  Fd lend() override {
    Fd lent(open(("/proc/self/fd/" + std::to_string(file_.get())).c_str(), O_RDWR | O_CLOEXEC));
    // was_unmapped() may have left our own lock on a page that was lent before.
    if (!lent || (is_lent && flock(file_.get(), LOCK_UN) != 0) || flock(lent.get(), LOCK_EX | LOCK_NB) != 0)
      throw_errno("cannot share a credit page");
    is_lent = true;
    return lent;
  }
  [[nodiscard]] bool was_unmapped() const override {
    return is_lent && flock(file_.get(), LOCK_SH | LOCK_NB) == 0;
  }

 private:
  Fd file_ = make_sealed_memory("gpubudget-credit", credit_page_bytes);
  Mapping mapping_ = Mapping::shared(file_, credit_page_bytes);
};

}  // namespace

LinuxHost::LinuxHost(asio::io_context& io, std::function<Millis(Millis)> run_core)
    : io_(&io), run_core_(std::move(run_core)), timer_(io) {
  boot_id = gb::boot_id();
  pid = static_cast<std::uint32_t>(getpid());
  start_ticks = start_ticks_of(pid);
  constexpr ino_t first_pid_namespace = 0xeffffffc;
  struct stat link{};
  is_in_first_pid_namespace = stat("/proc/self/ns/pid", &link) == 0 && link.st_ino == first_pid_namespace;
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) descriptor_limit = limit.rlim_cur;
}

std::unique_ptr<ProcessWatch> LinuxHost::find_process(std::uint32_t process, std::uint64_t its_start_ticks) {
  return watch_process(*io_, process, its_start_ticks);
}

std::uint32_t LinuxHost::parent_of(std::uint32_t process) {
  return parent_pid_of(process);
}

std::vector<std::string> LinuxHost::cgroups_of(std::uint32_t process) {
  return gb::cgroups_of(process);
}

std::uint64_t LinuxHost::cgroup_id(const std::string& directory) {
  return gb::cgroup_id(directory);
}

std::unique_ptr<SharedPage> LinuxHost::new_page() {
  return std::make_unique<MemfdPage>();
}

std::uint64_t LinuxHost::random() {
  std::uint64_t number = 0;
  if (getrandom(&number, sizeof number, 0) != sizeof number) throw_errno("cannot get random bytes");
  return number | 1U;
}

void LinuxHost::log(bool is_warning, const std::string& text) {
  spdlog::log(is_warning ? spdlog::level::warn : spdlog::level::info, "{}", text);
}

void LinuxHost::wake() {
  if (!std::exchange(is_due_, true)) asio::post(*io_, [this] { run(); });
}

// The timer is only ever made earlier. One that turns out to be early costs less than moving it each time.
void LinuxHost::run() {
  constexpr Millis max_sleep = 3'600'000;
  is_due_ = true;  // the core sees to whatever comes up while it runs
  const Millis now = steady_now();
  const Millis next = run_core_(now);
  is_due_ = false;
  if (next >= timer_due_) return;
  timer_due_ = std::min(next, now + max_sleep);
  timer_.expires_at(Clock::time_point(std::chrono::milliseconds(timer_due_)));
  timer_.async_wait([this](const boost::system::error_code& cancelled) {
    if (cancelled || timer_due_ == 0) return;
    timer_due_ = forever;
    run();
  });
}

void LinuxHost::stop() {
  timer_due_ = 0;
  timer_.cancel();
}

}  // namespace gb
