// A job is the process tree of one `gpubudget run`, or a process outside any. It lasts as long as a
// process or an inner job refers to it, and its reservation goes with it.
#pragma once

#include "daemon/async/wait.hpp"
#include "daemon/journal/journal.hpp"
#include "daemon/ledger/ask.hpp"
#include "daemon/server/users.hpp"
#include "proto/wire/credit_page.hpp"
#include "proto/wire/gpubudget.pb.h"

namespace gb {

constexpr std::size_t max_job_depth = 32;
constexpr std::uint64_t max_job_id = std::uint64_t{1} << 53U;  // JSON's readers count no further

// Live allocations by size, summed over processes.
class SizeClasses {
 public:
  void add(const Tally& tally);
  void write_to(google::protobuf::RepeatedPtrField<pb::Summary::SizeClass>& out) const;

 private:
  std::map<std::size_t, std::pair<std::uint64_t, Bytes>> classes_;
};

struct Job;
using JobRef = std::shared_ptr<Job>;

struct JobTerms {
  std::string command;
  std::optional<Size> limit;  // the configured default if there is none
  Millis wait = 0;
  bool tally = false;
};

struct Job {
  std::uint64_t id = 0;
  std::string token;  // empty for a process that is a job of its own
  UserRef user;
  JobRef parent;
  PartyRef party;
  JobTerms terms;
  DeviceSet devices;  // empty unless it was given some
  Grant reservation;
  Lease lease;
  Journal::Entry entry;

  pb::Summary summary;  // as far as it is gathered along the way
  SizeClasses never_released;
  std::unique_ptr<Refusal> first_refusal;
  WaitList refused;

  void issue_token();
  // This job, and then each that it is nested in.
  [[nodiscard]] std::vector<Job*> lineage();
  [[nodiscard]] bool is_within(const Job& outer) const {
    return this == &outer || (parent && parent->is_within(outer));
  }
};

class Jobs {
 public:
  Jobs(Books& books, const Policy& policy, Users& users, Journal& journal)
      : books_(&books), policy_(&policy), users_(&users), journal_(&journal) {}

  JobRef open(const UserRef& user, std::uint32_t pid, std::vector<std::uint32_t> gids, JobRef parent,
              JobTerms terms);

  // Under its old number, and with all that does not depend on devices' indexes. Null if the record makes
  // no sense.
  JobRef restore(const journal::Job& record, JobRef parent);
  // Keeps a number that something still refers to from being given out again.
  void retire(std::uint64_t id) { next_id_ = std::max(next_id_, std::min(id, max_job_id) + 1); }
  // After a change.
  void write_down(Job& job) const;

  [[nodiscard]] JobRef find(std::uint64_t id) const;
  [[nodiscard]] JobRef find_by_token(std::string_view token) const;
  [[nodiscard]] std::vector<JobRef> all() const;

  // After the policy changed, and the users have taken it in.
  void apply_policy();

  std::function<void(std::uint64_t id)> on_end = [](std::uint64_t) {};

 private:
  JobRef add(Job job, std::uint32_t pid, std::vector<std::uint32_t> gids);
  void apply_policy(const Job& job);

  Books* books_;
  const Policy* policy_;
  Users* users_;
  Journal* journal_;
  std::uint64_t next_id_ = 1;
  std::map<std::uint64_t, std::weak_ptr<Job>> jobs_;
};

// From the kernel's generator, and never 0.
std::uint64_t random_id();

}  // namespace gb
