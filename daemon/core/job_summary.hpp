// What is gathered for `gpubudget run --summary`. Whatever happens in a job counts for the outer jobs too.
#pragma once

#include "daemon/core/sessions.hpp"

namespace gb {

inline void note_request(Job& job, Bytes size) {
  for (Job* each = &job; each != nullptr; each = each->parent.get())
    each->summary.set_largest_request_bytes(std::max(each->summary.largest_request_bytes(), size));
}

// What a holder of the job still had allocated when its session ended.
void note_leftovers(Job& job, const SharedPage& page);
// `report` is the refusal as the reports encode it. It is only called for a first refusal.
void note_refusal(Job& job, const std::function<std::string()>& report, const Sessions& sessions,
                  const Jobs& jobs);

}  // namespace gb
