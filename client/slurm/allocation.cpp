#include "client/slurm/allocation.hpp"

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <span>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"

namespace gb::slurm {
namespace {

std::string text_of(const char* text) {
  return text != nullptr ? text : "";
}

// This is slurmstepd's own variable, and not the job's of the same name.
std::string this_node() {
  return environment("SLURMD_NODENAME");
}

std::size_t place_of_this_node(const std::string& nodes) {
  const std::string node = this_node();
  auto* const list = slurm_hostlist_create(nodes.c_str());
  const int place = list != nullptr ? slurm_hostlist_find(list, node.c_str()) : -1;
  if (list != nullptr) slurm_hostlist_destroy(list);
  if (place < 0)
    throw Error(Cause::not_found, "this node, " + quote(node) + ", is not among the job's: " + quote(nodes));
  return place;
}

}  // namespace

Allocation load_allocation(std::uint32_t job) {
  job_info_msg_t* answer = nullptr;
  if (slurm_load_job(&answer, job, SHOW_ALL | SHOW_DETAIL | SHOW_LOCAL) != SLURM_SUCCESS)
    throw Error(Cause::failed,
                "cannot ask slurmctld what the job was given: " + text_of(slurm_strerror(errno)));
  const std::unique_ptr<job_info_msg_t, void (*)(job_info_msg_t*)> owner(answer, slurm_free_job_info_msg);

  // The id of an array or of a heterogeneous job brings the records of all its parts.
  const std::span records(answer->job_array, answer->record_count);
  const auto record = std::ranges::find(records, job, &slurm_job_info_t::job_id);
  if (record == records.end()) throw Error(Cause::not_found, "slurmctld does not know the job");

  Allocation allocation{.job_name = text_of(record->name)};
  if (record->gres_detail_cnt == 0) return allocation;
  const std::size_t place = place_of_this_node(text_of(record->nodes));
  if (place < record->gres_detail_cnt)
    allocation.shares = parse_gres_detail(text_of(record->gres_detail_str[place]));
  return allocation;
}

std::size_t load_gpu_count() {
  node_info_msg_t* answer = nullptr;
  if (slurm_load_node_single(&answer, this_node().data(), SHOW_ALL) != SLURM_SUCCESS)
    throw Error(Cause::failed, "cannot ask slurmctld about this node: " + text_of(slurm_strerror(errno)));
  const std::unique_ptr<node_info_msg_t, void (*)(node_info_msg_t*)> owner(answer, slurm_free_node_info_msg);
  return answer->record_count != 0 ? count_gpus(text_of(answer->node_array->gres)) : 0;
}

}  // namespace gb::slurm
