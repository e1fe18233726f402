#include "daemon/core/cluster_jobs.hpp"

#include <fmt/format.h>

#include <ranges>

#include "daemon/core/transaction.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

using Record = journal::Job::Cluster;

// Among the names that requests compete for. No buffer's name has a slash.
std::string unique_name_of(const std::string& key) {
  return "/" + key;
}

// What the contexts of the job's processes take of a device, with a guess for those not yet seen.
Bytes context_bytes_in(const Job& job, const Capacity& capacity, const std::vector<JobRef>& all) {
  const DeviceIndex device = capacity.info.index;
  std::map<const Process*, Bytes> contexts;
  for (const JobRef& inner : all) {
    if (!inner->is_within(job)) continue;
    for (const Session* holder : inner->holders) {
      const Bytes seen = holder->process->party->accounts[device].overhead;
      if (seen != 0 || holder->credit->devices().contains(device))
        contexts[holder->process.get()] = seen != 0 ? seen : capacity.context_bytes;
    }
  }
  Bytes total = 0;
  for (const auto& [process, bytes] : contexts) total += bytes;
  return total;
}

}  // namespace

void ClusterJobs::open(const SessionRef& opener, const ClusterOpening& opening, CallerRef caller) {
  if (opening.key.empty()) throw Error(Cause::invalid, "a cluster job needs a key");
  reap();  // a scheduler gives memory to the next job as soon as the last has ended
  check_members(opening);
  if (const JobRef job = find(opening.key)) return join(job, opening, *caller);
  if (opening.allotments.empty())
    throw Error(Cause::not_found, "the daemon has no job for " + quote(opening.key));

  // The high priority lets it have any other job parked, even a busy one.
  const JobRef job = jobs_->open_for_cluster(
      opening.owner, {.command = opening.name, .priority = Priority::high, .parkable = opening.parkable});
  job->cluster->key = opening.key;
  job->cluster->labels = opening.labels;
  job->cluster->allotments = opening.allotments;
  admission_->submit({.wanted = {.wait = opening.wait, .arrived = tree_->now()},
                      .demand = demand_for(*job),
                      .session = opener,
                      .job = job,
                      .caller = std::move(caller),
                      .apply =
                          [this, opening](const Request& granted, Grant grant) {
                            start(granted.job, opening, std::move(grant), *granted.caller);
                          },
                      .unique_name = unique_name_of(opening.key)});
}

Demand ClusterJobs::demand_for(const Job& job) const {
  Demand demand{.party = job.party, .purpose = Purpose::reservation, .on_each = true};
  for (const auto& [device, floor, ceiling] : job.cluster->allotments) {
    if (!tree_->devices().contains(device))
      throw Error(Cause::invalid, fmt::format("the daemon does not manage device {}", device));
    if (demand.devices().contains(device))
      throw Error(Cause::invalid, fmt::format("device {} is allotted twice", device));
    const Capacity& capacity = tree_->capacity(device);
    if (capacity.is_offline) throw Error(Cause::driver, fmt::format("device {} is out of service", device));
    if (floor > ceiling) {
      throw Error(Cause::invalid, fmt::format("the reservation ({}) is above the job's limit ({})",
                                              format_bytes(floor), format_bytes(ceiling)));
    }
    if (ceiling <= capacity.context_bytes) {
      throw Error(Cause::invalid,
                  fmt::format("{} of device {} leaves nothing to allocate: a context alone takes {}",
                              format_bytes(ceiling), device, format_bytes(capacity.context_bytes)));
    }
    const Bytes context = std::min(floor, capacity.context_bytes);
    demand.placements.push_back({device, floor - context, context});
  }
  return demand;
}

void ClusterJobs::start(const JobRef& job, const ClusterOpening& opening, Grant reservation, Caller& caller) {
  if (find(opening.key)) return caller.superseded();
  by_key_[opening.key] = job;
  job->cluster->lifetime = opening.cgroup.empty() ? Record::UNTIL_CLOSED : Record::WITH_CGROUPS;
  if (opening.root != 0) job->cluster->lifetime = Record::WITH_ROOTS;
  Transaction transaction(*journal_, [&] { close(job); });
  job->placements = std::exchange(reservation.placements, {});
  job->reservation = std::move(reservation);
  for (const Allotment& allotment : opening.allotments) {
    job->devices.insert(allotment.device);
    job->course.set_reserved_bytes(std::max(job->course.reserved_bytes(), allotment.floor));
  }
  check_members(opening);  // again, since it may have waited
  add_members(job, opening);
  follow_contexts(*job);
  job->course.set_is_launched(true);
  jobs_->start(*job);
  jobs_->set_token(job);
  transaction.commit();
  host_->log(false,
             fmt::format("opened: job={} name={} key={}", job->id, quote(job->name()), quote(opening.key)));
  transaction.deliver(caller, {.job = job.get()});
  admission_->supersede(*job->user, unique_name_of(opening.key));
}

void ClusterJobs::join(const JobRef& job, const ClusterOpening& opening, Caller& caller) {
  if (!opening.allotments.empty() &&
      !std::ranges::is_permutation(opening.allotments, job->cluster->allotments)) {
    throw Error(Cause::exists, fmt::format("{} is job {} already, with other devices or sizes",
                                           quote(opening.key), job->id));
  }
  if (job->cluster->cgroups.size() + job->cluster->roots.size() >= max_members)
    throw Error(Cause::exhausted,
                fmt::format("a job may have {} containers or steps at a time", max_members));
  add_members(job, opening);
  if (opening.parkable) job->terms.parkable = true;  // Slurm's first step may not know the user's options
  jobs_->save(*job);
  journal_->commit();
  caller.accept({.job = job.get()});
}

void ClusterJobs::check_members(const ClusterOpening& opening) const {
  const auto check_free = [&](const auto& index, const auto& member, const std::string& what) {
    const auto found = index.find(member);
    if (found == index.end() || found->second->cluster->key == opening.key) return;
    throw Error(Cause::exists, fmt::format("{} is in job {} ({}) already, and can be in only one", what,
                                           found->second->id, found->second->name()));
  };
  check_free(by_cgroup_, opening.cgroup, "the cgroup " + quote(opening.cgroup));
  check_free(by_root_, opening.root, fmt::format("process {}", opening.root));
  if (!opening.cgroup.empty() && host_->cgroup_id(opening.cgroup) == 0)
    throw Error(Cause::not_found, "the daemon finds no cgroup at " + quote(opening.cgroup));
}

void ClusterJobs::add_members(const JobRef& job, const ClusterOpening& opening) {
  if (opening.root != 0) {
    add_root(job, opening.root, 0);
    if (!job->cluster->roots.contains(opening.root))
      throw Error(Cause::not_found, fmt::format("there is no process {}", opening.root));
  }
  if (!opening.cgroup.empty()) add_cgroup(job, opening.cgroup, host_->cgroup_id(opening.cgroup));
}

void ClusterJobs::add_cgroup(const JobRef& job, const std::string& directory, std::uint64_t id) {
  if (by_cgroup_.try_emplace(directory, job).second) job->cluster->cgroups[directory] = id;
}

void ClusterJobs::add_root(const JobRef& job, std::uint32_t pid, std::uint64_t start_ticks) {
  std::unique_ptr<ProcessWatch> watch = host_->find_process(pid, start_ticks);
  if (!watch || !by_root_.try_emplace(pid, job).second) return;
  watch->on_death = [this, pid] { reap(JobRef(by_root_.at(pid))); };
  job->cluster->roots[pid] = std::move(watch);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller's reference may be the one that is erased
void ClusterJobs::close(JobRef job) {
  ClusterRecord& cluster = *job->cluster;
  if (std::exchange(cluster.lifetime, Record::CLOSED) == Record::CLOSED) return;
  by_key_.erase(cluster.key);
  for (const auto& [directory, id] : std::exchange(cluster.cgroups, {})) by_cgroup_.erase(directory);
  for (const auto& [pid, watch] : std::exchange(cluster.roots, {})) by_root_.erase(pid);
  job->reservation = {};
  if (job->park_record) job->park_record->reservation.clear();
  jobs_->save(*job);
}

void ClusterJobs::restore(const JobRef& job, const Record& record, const std::map<DeviceIndex, Bytes>& floors,
                          const std::map<DeviceIndex, Bytes>& ceilings) {
  ClusterRecord& cluster = *job->cluster;
  cluster.key = printable(record.key());
  cluster.labels = {printable(record.pod_namespace()), printable(record.pod()),
                    printable(record.slurm_job())};
  // A job whose devices have all gone must not get the run of the others.
  for (const DeviceIndex device : tree_->devices()) tree_->set_ceiling(*job->party, device, 0);
  for (const auto& [device, ceiling] : ceilings) {
    cluster.allotments.push_back({device, floors.contains(device) ? floors.at(device) : 0, ceiling});
    // Until the driver has been read, the contexts are taken to be what they were.
    const Bytes reserved = job->party->accounts[device].floor;
    const Bytes contexts = reserved != 0 ? saturating_sub(cluster.allotments.back().floor, reserved) : 0;
    tree_->set_ceiling(*job->party, device, saturating_sub(ceiling, contexts));
  }
  const bool is_open = Record::Lifetime_IsValid(record.lifetime()) && record.lifetime() != Record::CLOSED &&
                       by_key_.try_emplace(cluster.key, job).second;
  cluster.lifetime = is_open ? record.lifetime() : Record::CLOSED;
  if (!is_open) return;
  for (const Record::Cgroup& cgroup : record.cgroups()) add_cgroup(job, cgroup.directory(), cgroup.id());
  for (const Record::Root& root : record.roots()) add_root(job, root.pid(), root.start_ticks());
  reap(job);
}

void ClusterJobs::reap(const JobRef& job) {
  ClusterRecord& cluster = *job->cluster;
  std::size_t gone = std::erase_if(cluster.cgroups, [this](const auto& cgroup) {
    return host_->cgroup_id(cgroup.first) != cgroup.second && by_cgroup_.erase(cgroup.first) != 0;
  });
  gone += std::erase_if(cluster.roots, [this](const auto& root) {
    return root.second->has_ended() && by_root_.erase(root.first) != 0;
  });
  if ((cluster.lifetime == Record::WITH_CGROUPS && cluster.cgroups.empty()) ||
      (cluster.lifetime == Record::WITH_ROOTS && cluster.roots.empty()))
    return close(job);
  if (gone != 0) jobs_->save(*job);
}

void ClusterJobs::reap() {
  const auto open = std::views::values(by_key_);
  for (const JobRef& job : std::vector(open.begin(), open.end())) reap(job);
}

void ClusterJobs::poll() {
  constexpr Millis interval = 1000;
  if (tree_->now() < next_poll_) return;
  next_poll_ = tree_->now() + interval;
  reap();
}

void ClusterJobs::clear() {
  for (const auto& [key, job] : by_key_) job->cluster->roots.clear();
  by_cgroup_.clear();
  by_root_.clear();
  by_key_.clear();
}

void ClusterJobs::follow_contexts() {
  for (const auto& [key, job] : by_key_) {
    if (!job->party->is_parked) follow_contexts(*job);
  }
}

void ClusterJobs::follow_contexts(Job& job) {
  const std::vector<JobRef> all = jobs_->all();
  for (const auto& [device, floor, ceiling] : job.cluster->allotments) {
    const Capacity& capacity = tree_->capacity(device);
    const Bytes present = context_bytes_in(job, capacity, all);
    const Bytes contexts = std::max(present, capacity.context_bytes);

    // With no context there, room for the next is set aside. UnmanagedUse lets go of it when it is seen.
    std::vector<Charge>& set_aside = job.reservation.contexts;
    if (present == 0 && std::min(floor, contexts) != 0 &&
        std::ranges::count(set_aside, device, &Charge::device) == 0)
      set_aside.push_back(tree_->charge(job.party, device, Purpose::context, std::min(floor, contexts), 0));

    const Bytes limit = saturating_sub(ceiling, contexts);
    const Account& account = job.party->accounts[device];
    if (limit == account.ceiling && saturating_sub(floor, contexts) == account.floor) continue;
    // What was handed out under the old limit must not be spent under the new.
    if (limit < account.charged) credit_->collect(DeviceSet::only(device), false);
    tree_->set_ceiling(*job.party, device, limit);
    set_floor(job, device, saturating_sub(floor, contexts));
    admission_->review();
    jobs_->save(job);
  }
}

// It may rise unasked: that is only into the memory that the job's own contexts have just left.
void ClusterJobs::set_floor(Job& job, DeviceIndex device, Bytes floor) const {
  std::vector<Charge>& charges = job.reservation.charges;
  std::erase_if(charges, [&](const Charge& charge) { return charge.device() == device; });
  if (floor != 0) charges.push_back(tree_->charge(job.party, device, Purpose::reservation, floor, 0));
}

JobRef ClusterJobs::find(const std::string& key) const {
  const auto found = by_key_.find(key);
  return found != by_key_.end() ? found->second : nullptr;
}

JobRef ClusterJobs::job_of(std::uint32_t pid) const {
  constexpr int max_generations = 256;
  std::uint32_t ancestor = by_root_.empty() ? 0 : pid;
  for (int generation = 0; ancestor != 0 && generation < max_generations; ++generation) {
    const auto found = by_root_.find(ancestor);
    if (found != by_root_.end() && !found->second->cluster->roots.at(ancestor)->has_ended())
      return found->second;
    ancestor = host_->parent_of(ancestor);
  }
  if (by_cgroup_.empty() || pid == 0) return nullptr;
  for (const std::string& cgroup : host_->cgroups_of(pid)) {
    for (std::string_view path = cgroup; path.find('/') != std::string_view::npos;
         path = path.substr(0, path.rfind('/'))) {
      const auto found = by_cgroup_.find(path);
      if (found != by_cgroup_.end() &&
          host_->cgroup_id(found->first) == found->second->cluster->cgroups.at(found->first))
        return found->second;
    }
  }
  return nullptr;
}

Bytes ClusterJobs::offer(DeviceIndex device) const {
  // A scheduler keeps this figure, so it must not move with each measurement of the daemon's own context.
  constexpr Bytes context_step = 64 * mib;
  const Capacity& capacity = tree_->capacity(device);
  const Bytes memory = saturating_sub(capacity.usable, round_up(capacity.context_bytes, context_step));
  return saturating_sub(std::min(tree_->machine().accounts[device].ceiling, memory), capacity.guaranteed) /
         mib * mib;
}

Bytes visible_size(const Job& job, DeviceIndex device, Bytes ceiling) {
  if (job.parent) return visible_size(*job.parent, device, ceiling);
  if (!job.cluster || ceiling < job.party->accounts[device].ceiling) return ceiling;
  const auto allotment = std::ranges::find(job.cluster->allotments, device, &Allotment::device);
  return allotment != job.cluster->allotments.end() ? allotment->ceiling : ceiling;
}

}  // namespace gb
