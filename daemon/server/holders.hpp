// All sessions, and when they end: at a goodbye, when the process dies, or when exec takes its credit page
// away. Not when a socket closes, which proves nothing; and not when the daemon does.
#pragma once

#include "daemon/server/session.hpp"

namespace gb {

class Holders {
 public:
  Holders(asio::io_context& io, Books& books, Users& users, Jobs& jobs, Creditors& creditors,
          Journal& journal);

  // Starts a session on this connection, or adds the connection to the one that it names.
  void greet(Connection& connection, const pb::Hello& hello);
  // Null if its process has ended.
  SessionRef restore(const journal::Session& record, JobRef job);
  void detach(Connection& connection);
  // Closes its connections, all but `spared`, and returns its claims.
  void end(SessionRef session, const Connection* spared = nullptr);
  void end_all();

  // Notices deaths and execs now, and not when the event loop gets to them.
  void reap_detached();
  void reap(const Job& job);
  // An exec closes no socket that a forked child still has, so it must also be looked for.
  void look_for_execs();

  // Shows each holder its tightest ceiling.
  void publish_ceilings() const;
  [[nodiscard]] const std::map<std::uint64_t, SessionRef>& sessions() const { return sessions_; }
  [[nodiscard]] std::vector<Process*> processes() const;
  [[nodiscard]] SizeClasses live_allocations(const Job& job) const;
  struct BufferUsers {
    std::uint32_t pid = 0;  // one of the processes that have it open or attached
    std::uint32_t attachments = 0;
  };
  [[nodiscard]] std::map<const Buffer*, BufferUsers> buffer_users() const;

  // Called with the pid when a holder has gone.
  std::function<void(std::uint32_t)> on_departure = [](std::uint32_t) {};

 private:
  SessionRef start(Connection& connection, const pb::Hello& hello);
  ProcessRef process_of(Connection& connection, const pb::Hello& hello);
  SessionRef add(std::uint64_t id, Standing standing, ProcessRef process, Lease lease);
  [[nodiscard]] std::vector<SessionRef> sessions_of(const Process& process) const;
  void end_if_gone(std::vector<SessionRef> sessions);
  void publish_ceilings(const Session& session) const;

  Books* books_;
  Users* users_;
  Jobs* jobs_;
  Creditors* creditors_;
  Journal* journal_;
  Processes processes_;
  std::map<std::uint64_t, SessionRef> sessions_;
  std::set<SessionRef> detached_;
};

}  // namespace gb
