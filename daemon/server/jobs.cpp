#include "daemon/server/jobs.hpp"

#include <fmt/format.h>
#include <sys/random.h>

#include <charconv>

#include "proto/model/error.hpp"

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
  Lease lease = users_->lease(user, {Resource::handles});
  const std::uint64_t id = next_id_++;
  PartyRef party = books_->open(Scope::job, id, terms.command, parent ? parent->party : user->party);
  party->pid = pid;
  if (!parent) {
    party->gids = std::move(gids);
    users_->enrol(*party);
  }
  const auto forget = [this, id](const Job* job) {
    jobs_.erase(id);
    on_end(id);
    delete job;
  };
  JobRef job(new Job{.id = id,
                     .user = user,
                     .parent = std::move(parent),
                     .party = std::move(party),
                     .terms = std::move(terms),
                     .devices = devices,
                     .lease = std::move(lease)},
             forget);
  jobs_[id] = job;
  apply_policy(*job);
  return job;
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
