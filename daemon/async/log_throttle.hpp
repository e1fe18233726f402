// Lets a burst of log lines through, and after that one now and then.
#pragma once

#include <algorithm>
#include <chrono>

namespace gb {

class LogThrottle {
 public:
  bool allows() {
    constexpr std::chrono::seconds interval(10);
    constexpr int burst = 10;
    const auto now = std::chrono::steady_clock::now();
    if (paid_until_ > now + (burst - 1) * interval) return false;
    paid_until_ = std::max(paid_until_, now) + interval;
    return true;
  }

 private:
  std::chrono::steady_clock::time_point paid_until_;
};

}  // namespace gb
