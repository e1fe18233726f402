// All sessions, the processes behind them, and when they end: at a goodbye, when the process dies, or when
// exec takes its credit page away. Not when a socket closes, which proves nothing; and not when the daemon
// stops.
#pragma once

#include "daemon/core/cluster_jobs.hpp"

namespace gb {

// What a client says of itself on a new connection.
struct Greeting {
  Credentials credentials;
  bool is_launcher = false;
  std::uint64_t session = 0;  // 0 for a new one
  JobToken token;
  std::optional<Size> limit;  // for a process that turns out to be a job of its own
};

// It is the first reclaimer: what the dead still hold costs nobody anything to lose.
class Sessions final : public Reclaimer {
 public:
  Sessions(AccountTree& tree, Users& users, Jobs& jobs, CreditReclaimer& credit, Trimmer& trimmer,
           Admission& admission, ClusterJobs& cluster_jobs, Journal& journal, Host& host)
      : tree_(&tree),
        users_(&users),
        jobs_(&jobs),
        credit_(&credit),
        trimmer_(&trimmer),
        admission_(&admission),
        cluster_jobs_(&cluster_jobs),
        journal_(&journal),
        host_(&host) {}

  // Starts a session on this connection, or adds the connection to the one that it names.
  SessionRef greet(Link& link, const Greeting& greeting);
  // Null if its process has ended.
  SessionRef restore(const journal::Session& record, JobRef job);
  // The connection has closed.
  void detach(const SessionRef& session, const Link& link);
  // Hangs up its connections, all but `spared`, and returns its claims.
  void end(SessionRef session, const Link* spared = nullptr);
  void end_all();

  // These notice deaths and execs now, and not when the kernel gets round to reporting them.
  void collect(DeviceSet /*devices*/, bool /*can_wait*/) override { end_if_gone(detached_); }
  void reap(const std::function<bool(const Session&)>& is_suspect);

  // Shows each holder its tightest ceiling.
  void publish_ceilings() const;

  [[nodiscard]] const std::map<std::uint64_t, SessionRef>& all() const { return sessions_; }
  // Including those that have ended.
  [[nodiscard]] std::uint64_t count_so_far() const { return count_so_far_; }
  // Those that can hold memory, in the order of their pids.
  [[nodiscard]] std::vector<Process*> holders() const;
  [[nodiscard]] bool is_holder(std::uint32_t pid) const { return holders_.contains(pid); }
  struct BufferUsers {
    std::uint32_t pid = 0;  // one of the processes that have it open or attached
    std::uint32_t attachments = 0;
  };
  [[nodiscard]] std::map<const Buffer*, BufferUsers> buffer_users() const;

  // A holder's last session has ended.
  std::function<void(const Process&)> on_departure = [](const Process&) {};

 private:
  ProcessRef process_of(Link& link, const Greeting& greeting);
  [[nodiscard]] JobToken token_of(const Greeting& greeting) const;
  [[nodiscard]] JobToken token_of_ancestor(const Credentials& credentials) const;
  void join_job(Process& process, const Greeting& greeting);
  SessionRef add(std::uint64_t id, Session::State state, ProcessRef process, bool is_launcher, Lease lease);
  void end_if_gone(std::set<std::uint64_t> ids);
  void publish_ceilings(const Session& session) const;

  AccountTree* tree_;
  Users* users_;
  Jobs* jobs_;
  CreditReclaimer* credit_;
  Trimmer* trimmer_;
  Admission* admission_;
  ClusterJobs* cluster_jobs_;
  Journal* journal_;
  Host* host_;
  std::map<std::uint64_t, SessionRef> sessions_;
  std::uint64_t count_so_far_ = 0;
  std::set<std::uint64_t> detached_;               // those with no connection
  std::map<std::uint32_t, ProcessRef> holders_;    // by pid, where there is one
  std::map<std::uint32_t, ProcessRef> launchers_;  // likewise
};

}  // namespace gb
