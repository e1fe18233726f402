// A thread in somebody else's process that calls a function once a second. It takes no signals.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "proto/system/signals.hpp"

namespace gb {

class ReconnectWatcher {
 public:
  // Throws if no thread can be started.
  explicit ReconnectWatcher(std::function<void()> check) {
    const SignalsBlocked inherited_by_the_thread;
    thread_ = std::thread([this, check = std::move(check)] {
      pthread_setname_np(pthread_self(), "gpubudget");
      std::unique_lock lock(mutex_);
      while (!changed_.wait_for(lock, std::chrono::seconds(1), [this] { return stopping_; })) check();
    });
  }
  ReconnectWatcher(const ReconnectWatcher&) = delete;
  ReconnectWatcher& operator=(const ReconnectWatcher&) = delete;
  ~ReconnectWatcher() {
    if (const std::scoped_lock lock(mutex_); !std::exchange(stopping_, true)) changed_.notify_one();
    thread_.join();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace gb
