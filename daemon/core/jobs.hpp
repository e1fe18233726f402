// A job is the process tree of one `gpubudget run`, or a process outside any. It lasts as long as a
// process or an inner job refers to it, and its reservation goes with it.
#pragma once

#include <variant>

#include "daemon/core/host.hpp"
#include "daemon/core/users.hpp"
#include "daemon/journal/journal.hpp"

namespace gb {

using JobId = std::uint64_t;
// The secret that `run` hands down in $GPUBUDGET_JOB, with which a process joins the job.
using JobToken = std::string;
// Whatever a job can be found by.
using JobKey = std::variant<JobId, JobToken>;

struct JobTerms {
  std::string command;
  std::optional<Size> limit;  // the configured default if there is none
  Millis wait = 0;            // of its allocations
  bool tally = false;         // whether its processes count their allocations by size
};

struct Job;
using JobRef = std::shared_ptr<Job>;

struct Job {
  JobId id = 0;
  JobToken token;  // empty for a process that is a job of its own
  UserRef user;
  JobRef parent;
  PartyRef party;
  JobTerms terms;
  DeviceSet devices;  // empty unless it was given some
  Grant reservation;
  bool is_placeholder = false;  // the journal lost it, and its launcher has yet to say what it was granted
  Lease lease;
  Journal::Entry entry;
  journal::Summary summary;
  std::unique_ptr<Refusal> first_refusal;

  // This job, and then each that it is nested in.
  [[nodiscard]] std::vector<Job*> lineage();
  [[nodiscard]] bool is_within(const Job& outer) const {
    return this == &outer || (parent && parent->is_within(outer));
  }
};

class Jobs {
 public:
  static constexpr std::size_t max_depth = 32;
  static constexpr JobId max_id = JobId{1} << 53U;  // JSON's readers count no further

  Jobs(AccountTree& tree, const Policy& policy, Users& users, Journal& journal, Host& host)
      : tree_(&tree), policy_(&policy), users_(&users), journal_(&journal), host_(&host) {}

  // It gets the next id, unless it asks for an old one that is free.
  JobRef open(const Credentials& opener, JobRef parent, JobTerms terms, JobId id = 0);
  // Stands in for the job that had this token under an earlier daemon, whose record of it is lost.
  JobRef open_placeholder(const Credentials& opener, JobRef parent, JobTerms terms, const JobToken& token);
  // With all that does not depend on devices' indexes. Null if the record makes no sense.
  JobRef restore(const journal::Job& record, JobRef parent);
  void set_terms(Job& job, JobTerms terms);
  // A new one, unless one is given.
  void set_token(const JobRef& job, JobToken token = "");
  // No id up to this one is given out again, by this daemon or a later one with the same journal.
  void retire_ids(JobId last);
  // After a change.
  void save(Job& job) const;

  [[nodiscard]] JobRef find(const JobKey& key) const;
  // In the order of their ids.
  [[nodiscard]] std::vector<JobRef> all() const;

  // After the policy changed, and the users have taken it in.
  void apply_policy();

  std::function<void(JobId)> on_end = [](JobId) {};

 private:
  JobRef add(JobId id, const Credentials& opener, JobRef parent, JobTerms terms, Lease lease);

  AccountTree* tree_;
  const Policy* policy_;
  Users* users_;
  Journal* journal_;
  Host* host_;
  JobId next_id_ = 1;
  Journal::Entry next_id_entry_;
  std::map<JobKey, std::weak_ptr<Job>> by_key_;
};

}  // namespace gb
