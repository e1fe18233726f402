// A task's wait for something that another task brings about, with a deadline and a way to call it off.
// As with a condition variable, whoever sleeps looks at its condition again on waking.
#pragma once

#include <set>
#include <vector>

#include "daemon/async/asio.hpp"
#include "proto/model/quantity.hpp"

namespace gb {

// The time that the core is told.
inline Millis steady_now() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now().time_since_epoch()).count();
}

class Wait;

// It must outlive the waits that joined it.
class WaitList {
 public:
  void wake_all() const;
  void cancel_all() const;
  [[nodiscard]] bool empty() const { return waits_.empty(); }

 private:
  friend Wait;
  std::set<Wait*> waits_;
};

class Wait {
 public:
  Wait(asio::io_context& io, Millis timeout);
  Wait(asio::io_context& io, Millis timeout, WaitList& list) : Wait(io, timeout) { join(list); }
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait();

  void join(WaitList& list);
  void wake() { timer_.cancel(); }
  // Until it is woken, cancelled or past its deadline, and for no longer than `at_most`.
  Task<> sleep(Millis at_most = forever);

  [[nodiscard]] bool is_cancelled() const { return cancelled_; }
  [[nodiscard]] bool is_over() const { return cancelled_ || Clock::now() >= deadline_; }

 private:
  friend WaitList;
  asio::steady_timer timer_;
  Clock::time_point deadline_;
  std::vector<WaitList*> lists_;
  bool cancelled_ = false;
};

// Waits for a task, but for no longer than this; it then goes on by itself, and what it throws is dropped.
// False if it has not ended.
Task<bool> within(asio::io_context& io, Task<> task, Millis timeout);

}  // namespace gb
