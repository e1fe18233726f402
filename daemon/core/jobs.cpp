#include "daemon/core/jobs.hpp"

#include <fmt/format.h>

#include <charconv>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

constexpr std::string_view cluster_token_suffix = "-cluster";

void write_cluster_record(const ClusterRecord& cluster, journal::Job::Cluster& out) {
  out.set_key(cluster.key);
  out.set_lifetime(cluster.lifetime);
  for (const Allotment& allotment : cluster.allotments) {
    journal::add(*out.mutable_floors(), allotment.device, allotment.floor);
    journal::add(*out.mutable_ceilings(), allotment.device, allotment.ceiling);
  }
  for (const auto& [directory, id] : cluster.cgroups) {
    journal::Job::Cluster::Cgroup& cgroup = *out.add_cgroups();
    cgroup.set_directory(directory);
    cgroup.set_id(id);
  }
  for (const auto& [pid, watch] : cluster.roots) {
    journal::Job::Cluster::Root& root = *out.add_roots();
    root.set_pid(pid);
    root.set_start_ticks(watch->start_ticks);
  }
  out.set_pod_namespace(cluster.labels.pod_namespace);
  out.set_pod(cluster.labels.pod);
  out.set_slurm_job(cluster.labels.slurm_job);
}

}  // namespace

std::string Job::log_fields() const {
  return fmt::format("job={} name={} owner={}", id, quote(name()), user->name());
}

std::vector<Job*> Job::lineage() {
  std::vector<Job*> jobs;
  for (Job* job = this; job != nullptr; job = job->parent.get()) jobs.push_back(job);
  return jobs;
}

JobRef Jobs::open(const Credentials& opener, JobRef parent, JobTerms terms, JobId id) {
  if (parent && parent->lineage().size() >= max_depth)
    throw Error(Cause::exhausted, fmt::format("jobs cannot be nested more than {} deep", max_depth));
  if (terms.time == 0)
    terms.time = parent || policy_->user(opener.uid).is_exempt ? forever : policy_->settings.every_job.time;
  const JobRef job = add(id == 0 || id > max_id || find(id) ? next_id_ : id, opener, std::move(parent),
                         std::move(terms), users_->lease(users_->get(opener.uid), {Resource::handles}));
  if (job->parent) job->devices = job->parent->devices;
  save(*job);
  return job;
}

JobRef Jobs::open_for_cluster(std::uint32_t owner, JobTerms terms) {
  terms.time = forever;
  return add(next_id_, {.uid = owner}, nullptr, std::move(terms),
             users_->lease(users_->get(owner), {Resource::handles}), true);
}

JobRef Jobs::open_placeholder(const Credentials& opener, JobRef parent, JobTerms terms,
                              const JobToken& token) {
  JobId id = 0;
  std::from_chars(token.data(), token.data() + token.size(), id);
  // A token is the client's word, and must not be able to use the ids up.
  constexpr JobId max_step = 1'000'000;
  if (token.ends_with(cluster_token_suffix)) {
    terms.limit = Size();
    terms.name = "(lost cluster job)";
  }
  JobRef job = open(opener, std::move(parent), std::move(terms), id < next_id_ + max_step ? id : 0);
  job->is_placeholder = true;
  start(*job);
  set_token(job, printable(token));
  return job;
}

JobRef Jobs::restore(const journal::Job& record, JobRef parent) {
  const bool is_too_deep = parent && parent->lineage().size() >= max_depth;
  if (record.id() == 0 || record.id() > max_id || find(record.id()) || is_too_deep) return nullptr;
  JobTerms terms{.command = printable(record.command()),
                 .wait = record.wait_ms(),
                 .tally = record.tally(),
                 .name = printable(record.name()),
                 .time = record.time_ms() != 0 ? record.time_ms() : forever,
                 .command_hash = record.command_hash(),
                 .has_keeper = record.has_keeper()};
  if (record.has_priority()) terms.priority = to_priority(record.priority());
  if (record.has_parkable()) terms.parkable = record.parkable();
  if (record.has_limit()) terms.limit = journal::size_of(record.limit());
  JobRef job = add(record.id(), {record.pid(), record.uid(), {record.gids().begin(), record.gids().end()}},
                   std::move(parent), std::move(terms), Lease(users_->get(record.uid()), {Resource::handles}),
                   record.has_cluster() && record.parent() == 0);
  job->summary = record.summary();
  job->is_placeholder = record.is_placeholder();
  if (record.has_queued()) job->queued = record.queued();
  if (record.has_stop()) job->stop = record.stop();
  const Millis now = tree_->now();
  if (record.has_course()) {
    job->course = record.course();
    if (job->course.has_started_ms()) job->party->started = std::min(job->course.started_ms(), now);
    // It is taken to have held the same since the record was written.
    const auto seconds = static_cast<double>(saturating_sub(now, record.saved_ms())) / 1000;
    job->party->use.set(now, record.byte_seconds() + static_cast<double>(record.held_bytes()) * seconds);
  } else {
    job->course.set_is_launched(!record.token().empty());
    start(*job);
  }
  if (!record.token().empty() && !find(record.token())) set_token(job, record.token());
  return job;
}

JobRef Jobs::add(JobId id, const Credentials& opener, JobRef parent, JobTerms terms, Lease lease,
                 bool is_for_cluster) {
  retire_ids(id);
  const auto end = [this](const Job* job) {
    by_key_.erase(job->id);
    by_key_.erase(job->token);
    on_end(*job);
    job->party->time_limit = forever;  // the buffers that it leaves behind have none
    delete job;
  };
  const UserRef user = users_->get(opener.uid);
  const UserRef payer = is_for_cluster ? users_->get(cluster_uid) : user;
  const PartyRef party = tree_->open(Scope::job, id, "", parent ? parent->party : payer->party);
  JobRef job(
      new Job{.id = id, .user = user, .parent = std::move(parent), .party = party, .lease = std::move(lease)},
      end);
  by_key_[id] = job;
  if (is_for_cluster) job->cluster = std::make_unique<ClusterRecord>(ClusterRecord{.payer = payer});
  job->course.set_submitted_ms(tree_->now());
  job->last_active = tree_->now();
  job->party->pid = opener.pid;
  if (!job->parent) users_->join_groups(*job->party, opener.gids);
  set_terms(*job, std::move(terms));
  return job;
}

void Jobs::set_terms(Job& job, JobTerms terms) {
  if (job.parent) {
    if (terms.wait == 0) terms.wait = job.parent->terms.wait;
    terms.tally = terms.tally || job.parent->terms.tally;
    if (!terms.parkable) terms.parkable = job.parent->terms.parkable;
  }
  const std::optional<Size> limit =
      terms.limit || job.parent ? terms.limit : policy_->settings.every_job.limit;
  for (const DeviceIndex device : job.cluster ? DeviceSet() : tree_->devices())
    tree_->set_ceiling(*job.party, device, policy_->bytes(limit, device, unlimited));
  if (terms.time == 0) terms.time = job.terms.time;
  job.party->time_limit = terms.time;
  job.party->priority = std::min(
      terms.priority.value_or(job.parent ? job.parent->party->priority : Priority::normal),
      policy_->user(job.cluster ? cluster_uid : job.user->uid).max_priority.value_or(Priority::high));
  job.party->name = terms.name.empty() ? terms.command : terms.name;
  job.terms = std::move(terms);
}

void Jobs::start(Job& job) const {
  if (job.has_started()) return;
  job.party->started = job.last_active = tree_->now();
  job.course.set_started_ms(tree_->now());
  job.queued.reset();
}

void Jobs::set_token(const JobRef& job, JobToken token) {
  if (token.empty()) {
    token = fmt::format("{}-{:016x}{:016x}{}", job->id, host_->random(), host_->random(),
                        job->cluster ? cluster_token_suffix : "");
  }
  job->token = std::move(token);
  by_key_[job->token] = job;
  save(*job);
}

void Jobs::retire_ids(JobId last) {
  next_id_ = std::max(next_id_, std::min(last, max_id) + 1);
  journal::Record record;
  record.set_next_job_id(next_id_);
  journal_->put(next_id_entry_, record);
}

void Jobs::save(Job& job) const {
  journal::Record whole;
  journal::Job& record = *whole.mutable_job();
  record.set_id(job.id);
  record.set_token(job.token);
  record.set_uid(job.user->uid);
  record.set_pid(job.party->pid);
  record.mutable_gids()->Add(job.party->gids.begin(), job.party->gids.end());
  if (job.parent) record.set_parent(job.parent->id);
  record.set_command(job.terms.command);
  if (job.terms.limit) journal::set(*record.mutable_limit(), *job.terms.limit);
  record.set_wait_ms(job.terms.wait);
  record.set_tally(job.terms.tally);
  record.set_devices(job.devices.bits);
  record.set_is_placeholder(job.is_placeholder);
  for (const Charge& charge : job.reservation.charges)
    journal::add(*record.mutable_reservation(), charge.device(), charge.bytes());
  for (const DeviceIndex device : tree_->devices()) {
    if (const Bytes peak = job.party->accounts[device].peak)
      journal::add(*record.mutable_peaks(), device, peak);
  }
  record.set_name(job.terms.name);
  if (job.terms.priority) record.set_priority(static_cast<std::uint32_t>(*job.terms.priority));
  if (job.terms.time != forever) record.set_time_ms(job.terms.time);
  record.set_command_hash(job.terms.command_hash);
  record.set_has_keeper(job.terms.has_keeper);
  if (job.terms.parkable) record.set_parkable(*job.terms.parkable);
  if (job.park_record) {
    journal::Job::Parked& parked = *record.mutable_parked();
    for (const auto& [device, bytes] : job.park_record->reservation)
      journal::add(*parked.mutable_reservation(), device, bytes);
    for (const auto& [device, bytes] : job.park_record->contexts)
      journal::add(*parked.mutable_contexts(), device, bytes);
    parked.set_held_by(job.park_record->held_by);
  }
  if (job.cluster) write_cluster_record(*job.cluster, *record.mutable_cluster());
  if (job.queued) *record.mutable_queued() = *job.queued;
  if (job.stop) *record.mutable_stop() = *job.stop;
  *record.mutable_course() = job.course;
  record.set_saved_ms(tree_->now());
  record.set_byte_seconds(job.party->use.byte_seconds(tree_->now()));
  record.set_held_bytes(job.party->use.held());
  if (!job.token.empty()) *record.mutable_summary() = job.summary;
  journal_->put(job.entry, whole);
}

JobRef Jobs::find(const JobKey& key) const {
  const auto found = by_key_.find(key);
  return found != by_key_.end() ? found->second.lock() : nullptr;
}

std::vector<JobRef> Jobs::all() const {
  std::vector<JobRef> jobs;
  for (const auto& [key, job] : by_key_) {
    if (std::holds_alternative<JobId>(key)) jobs.push_back(job.lock());
  }
  return jobs;
}

void Jobs::apply_policy() {
  for (const JobRef& job : all()) set_terms(*job, job->terms);
}

}  // namespace gb
