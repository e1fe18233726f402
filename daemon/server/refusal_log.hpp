// The recent refusals, for `gpubudget refusals`; and a log line for each, as long as they are few.
#pragma once

#include <deque>

#include "daemon/metrics/counts.hpp"
#include "daemon/server/holders.hpp"

namespace gb {

constexpr std::size_t max_logged_refusals = 256;

// Lets a burst of log lines through, and after that one now and then.
class LogThrottle {
 public:
  bool allows();

 private:
  Clock::time_point paid_until_;
};

class RefusalLog {
 public:
  const pb::RefusalRecord& add(const Refusal& refusal, const Process& process, const Job& job);
  void write_to(pb::RefusalLog& out) const;
  [[nodiscard]] const RefusalCounts& counts() const { return counts_; }

 private:
  std::deque<pb::RefusalRecord> recent_;
  std::uint64_t total_ = 0;
  RefusalCounts counts_;
  LogThrottle throttle_;
};

}  // namespace gb
