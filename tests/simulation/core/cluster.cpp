// What a cluster's scheduler does: it makes cgroups, opens and closes jobs for them, and starts programs
// there.
#include "tests/simulation/core/world.hpp"

namespace gb::sim::whole_core {

std::vector<std::string> World::cgroups_of(std::uint32_t process) {
  const auto found = std::ranges::find(programs_, process, &Program::pid);
  if (found == programs_.end() || (*found)->cgroup.empty()) return {};
  return {(*found)->cgroup + "/container"};
}

std::uint64_t World::cgroup_id(const std::string& directory) {
  return cgroups_.contains(directory) ? cgroups_.at(directory) : 0;
}

std::string World::any_cgroup() {
  return "/cgroup/" + std::to_string(dice_->below(3));
}

ProgramRef World::start_for_scheduler(bool is_launcher, std::string cgroup) {
  if (programs_.size() >= most_programs) return nullptr;
  const auto program = std::make_shared<Program>();
  program->greeting = {.credentials = {next_pid_++, user_count + 1, {}}, .is_launcher = is_launcher};
  program->cgroup = std::move(cgroup);
  program->can_park = !is_launcher && favours_parking_;
  programs_.push_back(program);
  connect(program);
  return program;
}

bool World::open_cluster_job() {
  const ProgramRef scheduler = start_for_scheduler(true, "");
  if (!scheduler) return false;
  const std::string cgroup = any_cgroup();
  const std::uint64_t id = cgroups_.try_emplace(cgroup, random()).first->second;
  const Bytes ceiling = dice_->from(1, 50) * mib;
  const std::vector<Allotment> allotments{{any_device(), dice_->one_in(4) ? ceiling / 2 : ceiling, ceiling}};
  const auto on_grant = [=, this](const Receipt& receipt) {
    note("cluster job opened");
    check(receipt.job->cluster->allotments == allotments, "a cluster job gets what it was allotted");
    if (cgroup_id(cgroup) == id) cluster_jobs_[cgroup] = allotments;
  };
  ask(scheduler, on_grant, [&](const CallerRef& caller) {
    core_->cluster_jobs.open(scheduler->session,
                             {.key = cgroup,
                              .allotments = allotments,
                              .cgroup = cgroup,
                              .parkable = dice_->one_in(2),
                              .wait = draw_wanted().wait},
                             caller);
  });
  return true;
}

bool World::end_cluster_job() {
  const std::string cgroup = any_cgroup();
  const JobRef job = core_->cluster_jobs.find(cgroup);
  cluster_jobs_.erase(cgroup);
  if (dice_->one_in(2)) return cgroups_.erase(cgroup) != 0;
  if (job) core_->cluster_jobs.close(job);
  return job != nullptr;
}

bool World::start_in_cgroup() {
  const std::string cgroup = any_cgroup();
  const ProgramRef program = cluster_jobs_.contains(cgroup) ? start_for_scheduler(false, cgroup) : nullptr;
  if (!program) return false;
  const Job& job = *program->session->process->job;
  check(job.cluster && job.cluster->key == cgroup, "a program is in the job of its cgroup");
  return true;
}

void World::check_allotment(const Program& program, DeviceIndex device) const {
  const JobRef& job = program.session->process->job;
  if (!job->cluster) return;
  // A process's own reservation is honoured, even if a cut journal has since moved it into a smaller job.
  const Account& own = program.session->process->party->accounts[device];
  if (job->party->accounts[device].charged > job->party->accounts[device].ceiling && own.charged <= own.floor)
    return;
  const Bytes of_job = in_use(device, [&](const Program& each) {
    return each.session && each.session->process && each.session->process->job == job;
  });
  const auto allotment = std::ranges::find(job->cluster->allotments, device, &Allotment::device);
  check(allotment != job->cluster->allotments.end() && of_job <= allotment->ceiling,
        "no cluster job grows past its allotment");
}

void World::check_cluster_jobs(bool may_be_lost) {
  std::erase_if(cluster_jobs_, [&](const auto& known) {
    const JobRef job = core_->cluster_jobs.find(known.first);
    const bool is_whole = job && job->cluster->allotments == known.second;
    check(is_whole || may_be_lost, "a cluster job outlives the daemon");
    if (is_whole) note("cluster job kept over a restart");
    return !is_whole;
  });
}

}  // namespace gb::sim::whole_core
