// A thread for calls that may block, and a clock on the one that it is in: a driver's may never return.
#pragma once

#include <atomic>

#include "daemon/async/wait.hpp"

namespace gb {

class Worker {
 public:
  // Comes back with whatever `work` threw. This is not co_spawn on the thread, since the result would then
  // queue behind whatever the thread was given meanwhile.
  Task<> run(std::function<void()> work) {
    std::exception_ptr thrown;
    const auto start = [&](auto resume) {
      auto busy = asio::make_work_guard(resume);
      post([&, resume = std::move(resume), busy = std::move(busy)]() mutable {
        try {
          work();
        } catch (...) {
          thrown = std::current_exception();
        }
        busy_since_ = forever;  // before the caller goes on, so that it does not take this call for hung
        asio::post(std::move(resume));
      });
    };
    ++awaited_;
    co_await asio::async_initiate<decltype(asio::use_awaitable), void()>(start, asio::use_awaitable);
    --awaited_;
    if (thrown) std::rethrow_exception(thrown);
  }

  // Nobody waits for it, and it must not throw.
  void post(auto work) {
    asio::post(thread_, [this, work = std::move(work)]() mutable {
      busy_since_ = steady_now();
      work();
      busy_since_ = forever;
    });
  }

  // 0 if it is idle.
  [[nodiscard]] Millis busy_for() const { return saturating_sub(steady_now(), busy_since_); }
  // Whether a run() has yet to come back.
  [[nodiscard]] bool is_awaited() const { return awaited_ != 0; }

 private:
  std::atomic<Millis> busy_since_ = forever;
  std::size_t awaited_ = 0;
  asio::thread_pool thread_{1};
};

}  // namespace gb
