// Waiting for a daemon that has gone away. The time allowed is counted for the whole session and not for each
// call, so that a program does not wait it out again and again.
#pragma once

#include <poll.h>

#include <atomic>

#include "client/session/channel.hpp"

namespace gb {

class Outage {
 public:
  void allow(Millis time) { allowed_ = time; }
  [[nodiscard]] Millis allowed() const { return allowed_; }
  void note_absence(Millis since = steady_millis()) {
    Millis none = forever;
    began_.compare_exchange_strong(none, since);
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

// Decides whether one call, having lost the daemon, tries again.
class Retry {
 public:
  explicit Retry(const Outage& outage) : outage_(&outage) {}

  // Call it while handling `error`. It rethrows if the call should fail. Otherwise it pauses, and returns how
  // long the last attempt took.
  Millis pause(const Error& error, const WaitOptions& waiting = {}) {
    // A daemon that does not answer still has the request, and would carry out a repeat as well.
    if (error.cause() != Cause::no_daemon || dynamic_cast<const Unanswered*>(&error) != nullptr) throw;
    const Millis began = attempt_began_;
    if (outage_->is_on()) {
      pollfd cancel{.fd = waiting.cancel_fd, .events = POLLIN};
      if (!waiting.waits_for_daemon || outage_->is_too_long() || poll(&cancel, 1, pause_ms_) > 0) throw;
      pause_ms_ = std::min(2 * pause_ms_, max_pause_ms);
    } else if (steady_millis() - began < quick_ms && is_one_loss_too_many()) {
      throw;
    }
    attempt_began_ = steady_millis();
    return attempt_began_ - began;
  }

 private:
  static constexpr int max_pause_ms = 100;
  // A request that crashes each new daemon must not be repeated for ever.
  static constexpr Millis quick_ms = 1000;
  static constexpr int max_quick_losses = 4;

  // A daemon's death breaks every connection in the pool, and must count as one loss.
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
