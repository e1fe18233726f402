// Processes, their sessions, and when those end. A session is one copy of the client code in a process,
// over any number of connections, and owns its claims. It ends when it says goodbye, when the process
// dies, or when exec takes its credit page away: not when a socket closes, which proves nothing.
#pragma once

#include "daemon/buffers/store.hpp"
#include "daemon/server/connection.hpp"
#include "daemon/server/credit.hpp"
#include "daemon/server/jobs.hpp"

namespace gb {

struct Process {
  std::uint32_t pid = 0;
  std::string command;
  std::string token;  // the one that it came with
  std::string warning;
  UserRef user;
  JobRef job;      // a launcher may have none yet
  PartyRef party;  // a launcher has none
  std::map<DeviceIndex, Charge> overheads;
  std::string kept_label;  // what to call its kept buffers once it has gone
  std::unique_ptr<Descriptor> pidfd;
  Lease lease;
  std::set<Session*> sessions;
};

// What a handle stands for.
struct Claim {
  BufferRef buffer;
  Pin attachment;
  Grant reservation;
  Lease lease;
};

struct Session {
  std::uint64_t id = 0;
  std::shared_ptr<Process> process;  // null once the session has ended
  std::unique_ptr<Credit> credit;    // a launcher has none
  Lease lease;
  std::map<std::uint64_t, Claim> claims;
  std::uint64_t next_handle = 1;
  std::set<Connection*> connections;
};
using SessionRef = std::shared_ptr<Session>;

class Holders {
 public:
  Holders(asio::io_context& io, Books& books, Users& users, Jobs& jobs, Creditors& creditors)
      : io_(&io), books_(&books), users_(&users), jobs_(&jobs), creditors_(&creditors) {}

  // Starts a session on this connection, or adds the connection to the one that it names.
  void greet(Connection& connection, const pb::Hello& hello);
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

  // Called when a session starts, and with the pid when a holder has gone.
  std::function<void()> on_arrival = [] {};
  std::function<void(std::uint32_t)> on_departure = [](std::uint32_t) {};

 private:
  std::shared_ptr<Process> process_of(Connection& connection, const pb::Hello& hello);
  void await_death(const std::shared_ptr<Process>& process);
  void join_job(Process& process, const Peer& peer, const pb::Hello& hello);
  void publish_ceilings(const Session& session) const;
  void end_if_gone(std::vector<SessionRef> sessions);

  asio::io_context* io_;
  Books* books_;
  Users* users_;
  Jobs* jobs_;
  Creditors* creditors_;
  std::map<std::uint64_t, SessionRef> sessions_;
  std::set<SessionRef> detached_;
  std::map<std::uint32_t, std::weak_ptr<Process>> holders_by_pid_;
};

}  // namespace gb
