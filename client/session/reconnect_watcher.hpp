// A thread in somebody else's process that calls a function once a second. It takes no signals.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <functional>
#include <mutex>
#include <thread>

namespace gb {

class ReconnectWatcher {
 public:
  // Throws if there are no threads to be had.
  explicit ReconnectWatcher(std::function<void()> look) : look_(std::move(look)) {
    const SignalsBlocked inherited_by_the_thread;
    thread_ = std::thread([this] { watch(); });
  }
  ReconnectWatcher(const ReconnectWatcher&) = delete;
  ReconnectWatcher& operator=(const ReconnectWatcher&) = delete;
  ~ReconnectWatcher() {
    if (const std::scoped_lock lock(mutex_); !std::exchange(dismissed_, true)) changed_.notify_one();
    thread_.join();
  }

 private:
  struct SignalsBlocked {
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, &before);
    }
    SignalsBlocked(const SignalsBlocked&) = delete;
    SignalsBlocked& operator=(const SignalsBlocked&) = delete;
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  };

  void watch() {
    pthread_setname_np(pthread_self(), "gpubudget");
    std::unique_lock lock(mutex_);
    while (!changed_.wait_for(lock, std::chrono::seconds(1), [this] { return dismissed_; })) look_();
  }

  std::function<void()> look_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool dismissed_ = false;
  std::thread thread_;
};

}  // namespace gb
