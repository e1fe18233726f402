// gpubudget-bench [ledger|queue|requests|hooks|buffers|transfers|scale|stress]...
#include <fmt/format.h>
#include <sys/resource.h>

#include <array>
#include <ctime>
#include <filesystem>

#include "kernels/opencl/discovery.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"
#include "tests/bench/bench.hpp"

namespace gb::bench {

std::string format_seconds(Seconds time) {
  if (time < 1e-6) return fmt::format("{:.0f} ns", time * 1e9);
  return time < 1e-3 ? fmt::format("{:.2f} us", time * 1e6) : fmt::format("{:.2f} ms", time * 1e3);
}

void report(const std::string& name, const std::string& target, const std::string& figure) {
  fmt::print("{:<66} {:<42} target: {}\n", name, figure, target);
  (void)std::fflush(stdout);
}

void compare(const std::string& name, const std::string& target, int turns,
             const std::function<Seconds()>& ours, const std::function<Seconds()>& baseline) {
  std::vector<Seconds> our_times;
  std::vector<Seconds> baseline_times;
  try {
    ours();
  } catch (const Error& error) {
    if (error.cause() != Cause::unsupported) throw;
    return report(name, target, std::string("skipped: ") + error.what());
  }
  baseline();
  for (int turn = 0; turn < turns; ++turn) {
    our_times.push_back(ours());
    baseline_times.push_back(baseline());
  }
  const Seconds a = percentile(our_times, 0.5);
  const Seconds b = percentile(baseline_times, 0.5);
  report(name, target,
         fmt::format("{:.3f}x the time ({} / {})", a / b, format_seconds(a), format_seconds(b)));
}

std::string program(const std::string& name) {
  if (const std::string directory = environment("GPUBUDGET_BIN"); !directory.empty())
    return directory + "/" + name;
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

Seconds cpu_time_of(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
    throw Error(Cause::failed, "cannot read the CPU time of process " + std::to_string(pid));
  return static_cast<Seconds>(time.tv_sec) + static_cast<Seconds>(time.tv_nsec) / 1e9;
}

// In memory, as a service's runtime directory is.
Daemon::Daemon(test::Words options, bool supervised)
    : options_(std::move(options)), directory_("/dev/shm/gpubudget-bench-XXXXXX") {
  if (mkdtemp(directory_.data()) == nullptr) throw_errno("cannot make " + directory_);
  socket_ = directory_ + "/socket";
  if (supervised) manager_.emplace(directory_ + "/notify");
  kill_and_start();
}

Seconds Daemon::kill_and_start() {
  process_.reset();
  std::filesystem::remove(socket_);
  const test::Words command =
      test::operator+({program("gpubudgetd"), "--device", "0", "--socket", socket_}, options_);
  return time_of([&] {
    process_ = std::make_unique<test::Child>(manager_ ? manager_->start(command, {}) : test::Child(command));
    while (!std::filesystem::exists(socket_)) {
      if (process_->has_spoken()) throw Error(Cause::failed, process_->errors());
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
}

Daemon::~Daemon() {
  process_.reset();
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

}  // namespace gb::bench

int main(int argc, char** argv) try {
  namespace bench = gb::bench;
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {  // a crowd takes three for each process
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  const gb::test::Words chosen(argv + 1, argv + argc);
  using Group = std::pair<std::string_view, void (*)()>;
  const std::array<Group, 8> groups{{{"ledger", bench::ledger},
                                     {"queue", bench::queue},
                                     {"requests", bench::requests},
                                     {"hooks", bench::hooks},
                                     {"buffers", bench::buffers},
                                     {"transfers", bench::transfers},
                                     {"scale", bench::scale},
                                     {"stress", bench::stress}}};
  for (const std::string& name : chosen) {
    if (std::ranges::count(groups, name, &Group::first) == 0)
      throw gb::Error(gb::Cause::invalid, "there is no group of benchmarks named " + gb::quote(name));
  }
  fmt::print("device: {}\ndaemon: {}\n", gb::cl::discover().devices.at(0).name, bench::program("gpubudgetd"));
  for (const auto& [name, run] : groups) {
    if (chosen.empty() || std::ranges::find(chosen, name) != chosen.end()) run();
  }
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
