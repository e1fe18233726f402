// A job is the process tree of one `gpubudget run`, what a cluster's scheduler has placed here, or a process
// outside any. It lasts as long as something refers to it, and its reservation goes with it.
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
  std::string name;           // the command's if it is empty
  std::optional<Priority> priority;
  Millis time = 0;  // 0 for the configured default, which is filled in when the job opens
  std::uint64_t command_hash = 0;
  bool has_keeper = false;       // which signals its processes when the job is to stop
  std::optional<bool> parkable;  // true even if it was promised memory; false for never
};

// What a job keeps from the first time that it is chosen for parking.
struct ParkRecord {
  std::map<DeviceIndex, Bytes> reservation;  // while that is not charged
  std::map<DeviceIndex, Bytes> contexts;     // their sizes when it was last parked
  std::string held_by;  // whoever parked it in the middle of its work, so that only `wake` brings it back
  // The rest is not journalled.
  std::optional<Millis> woke_at;
  Millis stays_until = 0;  // after it has woken
  std::string failure;     // of the last attempt, which is not repeated until `failed_until`
  Millis failed_until = 0;
  Millis busy_until = 0;  // it was chosen as idle and was not, so until then it does not count as idle
};

// What a cluster job has besides. cluster_jobs.hpp explains it.
struct ClusterRecord {
  using Lifetime = journal::Job::Cluster::Lifetime;

  UserRef payer;  // the cluster's user
  std::string key;
  // Closed until it starts, so that the next daemon does not open a job that was only waiting.
  Lifetime lifetime = journal::Job::Cluster::CLOSED;
  std::vector<Allotment> allotments;
  ClusterLabels labels;
  std::map<std::string, std::uint64_t> cgroups;                  // their ids, by directory
  std::map<std::uint32_t, std::unique_ptr<ProcessWatch>> roots;  // by pid
};

struct Session;
struct Job;
using JobRef = std::shared_ptr<Job>;

struct Job {
  JobId id = 0;
  JobToken token;  // empty for a process that is a job of its own
  UserRef user;
  JobRef parent;
  PartyRef party;
  JobTerms terms;
  DeviceSet devices;               // empty unless it was given some
  std::vector<Charge> placements;  // on those, unless it only inherited them
  Grant reservation;
  bool is_placeholder = false;  // the journal lost it, and its launcher has yet to say what it was granted
  Lease lease;
  Journal::Entry entry;
  journal::Summary summary;
  std::unique_ptr<Refusal> first_refusal;
  journal::Job::Course course;
  std::optional<journal::Job::Queued> queued;
  std::optional<journal::Job::Stop> stop;
  std::vector<Session*> holders;  // not those of the jobs inside it
  std::unique_ptr<ParkRecord> park_record;
  std::unique_ptr<ClusterRecord> cluster;

  // As the last look at it found: see Accounting.
  Millis last_active = 0;
  Bytes held_then = 0;
  bool is_watched = true;

  [[nodiscard]] bool has_started() const { return party->started != forever; }
  [[nodiscard]] const std::string& name() const { return party->name; }
  // How a line of the log names it.
  [[nodiscard]] std::string log_fields() const;
  // `run` opened it.
  [[nodiscard]] bool has_launcher() const { return !token.empty() && !cluster; }
  ParkRecord& parking() {
    return *(park_record ? park_record : park_record = std::make_unique<ParkRecord>());
  }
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

  // It has yet to start, and gets the next id, unless it asks for an old one that is free.
  JobRef open(const Credentials& opener, JobRef parent, JobTerms terms, JobId id = 0);
  // Likewise. It is charged to the cluster's user, whoever owns it, and ClusterJobs sets its limits.
  JobRef open_for_cluster(std::uint32_t owner, JobTerms terms);
  // Stands in for the job that had this token under an earlier daemon, whose record of it is lost.
  // Nobody can say what a cluster job was allotted, so its stand-in is granted nothing more.
  JobRef open_placeholder(const Credentials& opener, JobRef parent, JobTerms terms, const JobToken& token);
  // With all that does not depend on devices' indexes. Null if the record makes no sense.
  JobRef restore(const journal::Job& record, JobRef parent);
  void set_terms(Job& job, JobTerms terms);
  // Its age and its time limit count from now.
  void start(Job& job) const;
  // A new one, unless one is given.
  void set_token(const JobRef& job, JobToken token = "");
  // No id up to this one is given out again, by this daemon or a later one with the same journal.
  void retire_ids(JobId last);
  // After a change.
  void save(Job& job) const;

  [[nodiscard]] JobRef find(const JobKey& key) const;
  [[nodiscard]] bool has_ended(JobId id) const { return id != 0 && id < next_id_ && !find(id); }
  // In the order of their ids.
  [[nodiscard]] std::vector<JobRef> all() const;

  // After the policy changed, and the users have taken it in.
  void apply_policy();

  std::function<void(const Job&)> on_end = [](const Job&) {};

 private:
  JobRef add(JobId id, const Credentials& opener, JobRef parent, JobTerms terms, Lease lease,
             bool is_for_cluster = false);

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
