#include "daemon/reports/refusal_log.hpp"

#include <spdlog/spdlog.h>

#include "proto/model/text.hpp"
#include "proto/wire/encode.hpp"

namespace gb {

const pb::RefusalRecord& RefusalLog::add(const Refusal& refusal, const Process& process, const Job& job) {
  ++total_;
  ++counts_[{refusal.device, refusal.reason}];
  if (recent_.size() == max_logged_refusals) recent_.pop_front();
  pb::RefusalRecord& record = recent_.emplace_back();
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  record.set_time_ms(std::chrono::duration_cast<std::chrono::milliseconds>(since_epoch).count());
  record.set_pid(process.pid());
  record.set_user(process.user->name());
  record.set_command(process.party ? process.command : job.terms.command);
  record.set_job(job.id);
  record.set_device(refusal.device);
  record.set_reason(name_of(refusal.reason));
  record.set_blocked_by(name_of(refusal.limit));
  record.set_wanted_bytes(refusal.wanted_bytes);
  record.set_limit_bytes(refusal.limit_bytes);
  record.set_available_bytes(refusal.available_bytes);
  for (const Share& share : refusal.holders) encode(share, *record.add_holders());
  record.set_message(describe(refusal));
  if (throttle_.allows()) {
    spdlog::info(
        "refused: pid={} user={} command={} job={} device={} reason={} blocked_by={} wanted_bytes={} "
        "available_bytes={} refusals={}",
        record.pid(), record.user(), quote(record.command()), record.job(), record.device(), record.reason(),
        record.blocked_by(), record.wanted_bytes(), record.available_bytes(), total_);
  }
  return record;
}

void RefusalLog::write_to(pb::RefusalLog& out) const {
  out.mutable_refusals()->Add(recent_.begin(), recent_.end());
  out.set_total(total_);
}

}  // namespace gb
