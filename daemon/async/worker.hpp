// A thread for calls that may block, and a clock on the one that it is in: a driver's may never return.
#pragma once

#include <atomic>

#include "daemon/async/asio.hpp"
#include "proto/model/quantity.hpp"

namespace gb {

class Worker {
 public:
  // Comes back with whatever `work` threw.
  Task<> run(std::function<void()> work) {
    return run_on(thread_, [this, work = std::move(work)] {
      const Busy busy(*this);
      work();
    });
  }

  // Nobody waits for it, and it must not throw.
  template <class Work>
  void post(Work work) {
    asio::post(thread_, [this, work = std::move(work)]() mutable {
      const Busy busy(*this);
      work();
    });
  }

  // 0 if it is idle.
  [[nodiscard]] Millis busy_for() const {
    const Clock::time_point since = busy_since_;
    if (since == Clock::time_point()) return 0;
    return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - since).count();
  }

 private:
  class Busy {
   public:
    explicit Busy(Worker& worker) : worker_(&worker) { worker_->busy_since_ = Clock::now(); }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { worker_->busy_since_ = Clock::time_point(); }

   private:
    Worker* worker_;
  };

  std::atomic<Clock::time_point> busy_since_;
  asio::thread_pool thread_{1};
};

}  // namespace gb
