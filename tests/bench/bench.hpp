// Each benchmark measures us and a baseline in turns, in the same run, and reports the ratio of the medians.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "proto/model/device.hpp"
#include "tests/support/manager.hpp"

namespace gb::bench {

using Seconds = double;

inline Seconds now() {
  return std::chrono::duration<Seconds>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Work>
Seconds time_of(Work&& work) {
  const Seconds start = now();
  work();
  return now() - start;
}

inline double percentile(std::vector<double> samples, double share) {
  std::ranges::sort(samples);
  return samples.at(static_cast<std::size_t>(share * static_cast<double>(samples.size() - 1)));
}

inline double median_of(int count, const std::function<double()>& sample) {
  std::vector<double> samples(count);
  std::ranges::generate(samples, sample);
  return percentile(std::move(samples), 0.5);
}

// After one turn each to warm up. It skips the row if the daemon is of a release that lacks the request.
void compare(const std::string& name, const std::string& target, int turns,
             const std::function<Seconds()>& ours, const std::function<Seconds()>& baseline);
void report(const std::string& name, const std::string& target, const std::string& figure);
std::string format_seconds(Seconds time);

// A CPU device is given a sixteenth of each size.
inline Bytes unit_for(const DeviceInfo& device) {
  return device.type == DeviceType::cpu ? gib / 16 : gib;
}

// The one in $GPUBUDGET_BIN, or else the one beside this program.
std::string program(const std::string& name);

// What the process has used so far, in all its threads.
Seconds cpu_time_of(pid_t pid);

// A daemon of the benchmark's own, which the programs that it starts will find.
class Daemon {
 public:
  // A supervised one runs under a stand-in for systemd.
  explicit Daemon(test::Words options, bool supervised = false);
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();

  [[nodiscard]] const std::string& socket() const { return socket_; }
  [[nodiscard]] pid_t pid() const { return process_->pid(); }
  // The time from the start until it answers.
  Seconds kill_and_start();
  [[nodiscard]] test::Child start(const test::Words& command) const {
    return {command, {.environment = {{"GPUBUDGET_SOCKET", socket_}}}};
  }

 private:
  test::Words options_;
  std::string directory_;
  std::string socket_;
  std::optional<test::Manager> manager_;
  std::unique_ptr<test::Child> process_;
};

void ledger();
void queue();
void requests();
void hooks();
void buffers();
void transfers();
void scale();
void stress();

}  // namespace gb::bench
