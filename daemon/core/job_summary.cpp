#include "daemon/core/job_summary.hpp"

namespace gb {
namespace {

using SizeClass = journal::Summary::SizeClass;

// Keeps the classes sorted, with the most bytes first.
void add_allocations(const SharedPage& page, auto& classes) {
  for (const auto& [up_to_bytes, count, bytes] : page.live_allocations()) {
    const auto found = std::ranges::find(classes, up_to_bytes, &SizeClass::up_to_bytes);
    SizeClass& sum = found != classes.end() ? *found : *classes.Add();
    sum.set_up_to_bytes(up_to_bytes);
    sum.set_count(sum.count() + count);
    sum.set_bytes(sum.bytes() + bytes);
  }
  std::ranges::sort(classes.pointer_begin(), classes.pointer_end(), std::greater{}, &SizeClass::bytes);
}

}  // namespace

void note_leftovers(Job& job, const SharedPage& page) {
  note_request(job, page.largest_allocation());
  for (Job* each : job.lineage()) add_allocations(page, *each->summary.mutable_never_released());
}

void note_refusal(Job& job, const std::function<std::string()>& report, const Sessions& sessions,
                  const Jobs& jobs) {
  for (Job* each : job.lineage()) {
    journal::Summary& summary = each->summary;
    summary.set_refusals(summary.refusals() + 1);
    if (!summary.first_refusal().empty()) continue;
    summary.set_first_refusal(report());
    for (const auto& [id, session] : sessions.all()) {
      if (each->terms.tally && session->holds_within(*each))
        add_allocations(session->credit->page(), *summary.mutable_live_at_refusal());
    }
    jobs.save(*each);
  }
}

}  // namespace gb
