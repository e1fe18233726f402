// Processes, their sessions, and when those end. A session is one copy of the client code in a process,
// over any number of connections, and owns its claims. It ends when it says goodbye, when the process
// dies, or when exec takes its credit page away: not when a socket closes, which proves nothing; and not
// when the daemon does.
#pragma once

#include "daemon/buffers/store.hpp"
#include "daemon/server/connection.hpp"
#include "daemon/server/credit.hpp"
#include "daemon/server/jobs.hpp"

namespace gb {

struct Process {
  std::uint32_t pid = 0;
  std::uint64_t start_ticks = 0;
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
  Journal::Entry entry;
};

struct Session {
  std::uint64_t id = 0;
  std::shared_ptr<Process> process;  // null once the session has ended
  std::unique_ptr<Credit> credit;    // a launcher has none
  Lease lease;
  std::map<std::uint64_t, Claim> claims;
  std::uint64_t next_handle = 1;
  std::set<Connection*> connections;
  Journal::Entry entry;
  bool is_announced = false;  // its id has been sent; without that, nobody can come back to it
  bool is_inherited = false;  // from an earlier daemon, and not yet known to have this one's page
  bool is_foundling = false;  // inherited, yet not in the journal, and it has not said what it holds

  // Its holder is on an earlier daemon's page. That is so again if the new one was dropped on the way.
  [[nodiscard]] bool is_adrift() const {
    return is_inherited && credit && (!credit->is_lent() || credit->was_unmapped());
  }
};
using SessionRef = std::shared_ptr<Session>;

// What a buffer takes of its owner's bounds.
std::vector<Resource> resources_of(const Buffer& buffer);

class Holders {
 public:
  Holders(asio::io_context& io, Books& books, Users& users, Jobs& jobs, Creditors& creditors,
          Journal& journal)
      : io_(&io), books_(&books), users_(&users), jobs_(&jobs), creditors_(&creditors), journal_(&journal) {}

  // Starts a session on this connection, or adds the connection to the one that it names.
  void greet(Connection& connection, const pb::Hello& hello);
  // Null if its process has ended.
  SessionRef restore(const journal::Session& record, JobRef job);
  void detach(Connection& connection);
  // Closes its connections, all but `spared`, and returns its claims.
  void end(SessionRef session, const Connection* spared = nullptr);
  void end_all();

  void move_launcher(Session& session, JobRef job);
  void add_claim(Session& session, std::uint64_t handle, Claim claim);
  void write_down(Session& session);
  void write_down(Session& session, std::uint64_t handle);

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
  SessionRef add(std::uint64_t id, std::shared_ptr<Process> process, Lease lease);
  void watch(const std::shared_ptr<Process>& process, Fd pidfd);
  void open_account(const std::shared_ptr<Process>& process);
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
  Journal* journal_;
  std::map<std::uint64_t, SessionRef> sessions_;
  std::set<SessionRef> detached_;
  std::map<std::uint32_t, std::weak_ptr<Process>> holders_by_pid_;
};

}  // namespace gb
