#include "daemon/server/jobs.hpp"

#include <fmt/format.h>
#include <sys/random.h>

#include <charconv>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/encode.hpp"

namespace gb {

std::uint64_t random_id() {
  std::uint64_t id = 0;
  if (getrandom(&id, sizeof id, 0) != sizeof id) throw_errno("cannot get random bytes");
  return id | 1U;
}

void SizeClasses::add(const Tally& tally) {
  for (std::size_t i = 0; i < Tally::class_count; ++i) {
    const std::uint64_t count = tally.classes.at(i).count.load();
    if (count == 0) continue;
    classes_[i].first += count;
    classes_[i].second += tally.classes.at(i).bytes.load();
  }
}

void SizeClasses::write_to(google::protobuf::RepeatedPtrField<pb::Summary::SizeClass>& out) const {
  out.Clear();
  for (const auto& [power, totals] : classes_) {
    pb::Summary::SizeClass& size_class = *out.Add();
    size_class.set_up_to_bytes(Bytes{1} << power);
    size_class.set_count(totals.first);
    size_class.set_bytes(totals.second);
  }
  std::ranges::sort(out.pointer_begin(), out.pointer_end(), std::greater{}, &pb::Summary::SizeClass::bytes);
}

std::vector<Job*> Job::lineage() {
  std::vector<Job*> jobs;
  for (Job* job = this; job != nullptr; job = job->parent.get()) jobs.push_back(job);
  return jobs;
}

JobRef Jobs::open(const UserRef& user, std::uint32_t pid, std::vector<std::uint32_t> gids, JobRef parent,
                  JobTerms terms) {
  DeviceSet devices;
  if (parent) {
    if (parent->lineage().size() >= max_job_depth) {
      throw Error(Cause::exhausted, fmt::format("jobs cannot be nested more than {} deep", max_job_depth));
    }
    devices = parent->devices;
    if (terms.wait == 0) terms.wait = parent->terms.wait;
    terms.tally = terms.tally || parent->terms.tally;
  }
  const JobRef job = add({.id = next_id_,
                          .user = user,
                          .parent = std::move(parent),
                          .terms = std::move(terms),
                          .devices = devices,
                          .lease = users_->lease(user, {Resource::handles})},
                         pid, std::move(gids));
  write_down(*job);
  return job;
}

JobRef Jobs::restore(const journal::Job& record, JobRef parent) {
  const bool is_too_deep = parent && parent->lineage().size() >= max_job_depth;
  if (record.id() == 0 || record.id() > max_job_id || find(record.id()) || is_too_deep) return nullptr;
  const UserRef user = users_->get(record.uid());
  Job job{
      .id = record.id(),
      .token = record.token(),
      .user = user,
      .parent = std::move(parent),
      .terms = {.command = printable(record.command()), .wait = record.wait_ms(), .tally = record.tally()},
      .lease = Users::lease_regardless(user, {Resource::handles}),
      .summary = record.summary()};
  if (record.has_limit()) job.terms.limit = decode(record.limit());
  return add(std::move(job), record.pid(), {record.gids().begin(), record.gids().end()});
}

JobRef Jobs::add(Job job, std::uint32_t pid, std::vector<std::uint32_t> gids) {
  const std::uint64_t id = job.id;
  retire(id);
  job.party =
      books_->open(Scope::job, id, job.terms.command, job.parent ? job.parent->party : job.user->party);
  job.party->pid = pid;
  if (!job.parent) {
    job.party->gids = std::move(gids);
    users_->enrol(*job.party);
  }
  const auto forget = [this, id](const Job* ended) {
    jobs_.erase(id);
    on_end(id);
    delete ended;
  };
  JobRef added(new Job(std::move(job)), forget);
  jobs_[id] = added;
  apply_policy(*added);
  return added;
}

void Jobs::write_down(Job& job) const {
  journal::Record whole;
  journal::Job& record = *whole.mutable_job();
  record.set_id(job.id);
  record.set_token(job.token);
  record.set_uid(job.user->uid);
  record.set_pid(job.party->pid);
  record.mutable_gids()->Add(job.party->gids.begin(), job.party->gids.end());
  if (job.parent) record.set_parent(job.parent->id);
  record.set_command(job.terms.command);
  if (job.terms.limit) encode(*job.terms.limit, *record.mutable_limit());
  record.set_wait_ms(job.terms.wait);
  record.set_tally(job.terms.tally);
  record.set_devices(job.devices.bits);
  for (const Charge& charge : job.reservation.charges)
    set(*record.add_reservation(), charge.device(), charge.bytes());
  for (const DeviceIndex device : books_->devices()) {
    if (const Bytes peak = job.party->accounts[device].peak; peak != 0)
      set(*record.add_peaks(), device, peak);
  }
  if (!job.token.empty()) *record.mutable_summary() = job.summary;
  journal_->put(job.entry, whole);
}

void Job::issue_token() {
  token = fmt::format("{}-{:016x}{:016x}", id, random_id(), random_id());
}

JobRef Jobs::find(std::uint64_t id) const {
  const auto found = jobs_.find(id);
  return found != jobs_.end() ? found->second.lock() : nullptr;
}

JobRef Jobs::find_by_token(std::string_view token) const {
  std::uint64_t id = 0;
  std::from_chars(token.data(), token.data() + token.size(), id);
  const JobRef job = find(id);
  return job && job->token == token ? job : nullptr;
}

std::vector<JobRef> Jobs::all() const {
  std::vector<JobRef> jobs;
  jobs.reserve(jobs_.size());
  for (const auto& [id, job] : jobs_) jobs.push_back(job.lock());
  return jobs;
}

void Jobs::apply_policy(const Job& job) {
  const bool takes_default = !job.terms.limit && !job.parent;
  const std::optional<Size>& limit = takes_default ? policy_->settings.every_job.limit : job.terms.limit;
  for (const DeviceIndex device : books_->devices()) {
    books_->set_ceiling(*job.party, device, policy_->bytes(limit, device, unlimited));
  }
}

void Jobs::apply_policy() {
  for (const JobRef& job : all()) apply_policy(*job);
}

}  // namespace gb
