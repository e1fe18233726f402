// Waiting for a daemon that has gone. The time allowed is the session's and not each call's, so that a
// program does not wait it out again and again.
#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>

#include "client/session/channel.hpp"

namespace gb {

inline Millis steady_millis() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

class Outage {
 public:
  void allow(Millis time) { allowed_ = time; }
  void note_absence() {
    Millis none = forever;
    began_.compare_exchange_strong(none, steady_millis());
  }
  void note_presence() {
    began_ = forever;
    ++sightings_;
  }

  [[nodiscard]] bool is_on() const { return began_ != forever; }
  [[nodiscard]] bool is_too_long() const { return steady_millis() >= saturating_add(began_, allowed_); }
  [[nodiscard]] std::uint64_t sightings() const { return sightings_; }

 private:
  Millis allowed_ = 0;
  std::atomic<std::uint64_t> sightings_ = 0;
  std::atomic<Millis> began_ = forever;
};

// One call's attempts.
class Retry {
 public:
  explicit Retry(const Outage& outage) : outage_(&outage) {}

  // In a handler. Rethrows, unless another attempt is due; then returns how long the last one took.
  Millis pause(const Error& error, const WaitOptions& waiting = {}) {
    if (error.cause() != Cause::no_daemon) throw;
    const Millis began = attempt_began_;
    if (outage_->is_on()) {
      pollfd cancel{.fd = waiting.cancel_fd, .events = POLLIN};
      if (!waiting.waits_for_daemon || outage_->is_too_long() || poll(&cancel, 1, pause_ms_) > 0) throw;
      pause_ms_ = std::min(2 * pause_ms_, max_pause_ms);
    } else if (const Millis took = steady_millis() - began;
               took >= waiting.timeout || (took < quick_ms && is_one_loss_too_many())) {
      throw;
    }
    attempt_began_ = steady_millis();
    return attempt_began_ - began;
  }

 private:
  static constexpr int max_pause_ms = 100;
  // A request that takes each daemon down with it must not be repeated for ever.
  static constexpr Millis quick_ms = 1000;
  static constexpr int max_quick_losses = 4;

  // One death breaks every connection in the pool, and counts once.
  bool is_one_loss_too_many() {
    const std::uint64_t sightings = outage_->sightings();
    return std::exchange(sightings_counted_, sightings) != sightings && ++quick_losses_ > max_quick_losses;
  }

  const Outage* outage_;
  std::uint64_t sightings_counted_ = 0;
  Millis attempt_began_ = steady_millis();
  int pause_ms_ = 2;
  int quick_losses_ = 0;
};

}  // namespace gb
