// The processes behind sessions: who each is, which job it is in, and when it dies.
#pragma once

#include "daemon/server/connection.hpp"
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
using ProcessRef = std::shared_ptr<Process>;

class Processes {
 public:
  Processes(asio::io_context& io, Books& books, Users& users, Jobs& jobs,
            std::function<void(Process&)> on_death)
      : io_(&io), books_(&books), users_(&users), jobs_(&jobs), on_death_(std::move(on_death)) {}

  ProcessRef meet(Connection& connection, const pb::Hello& hello);
  // Null if it has ended. A holder that is listed already is found, and not made again.
  ProcessRef restore(const journal::Session& record, JobRef job);

  // A holder is listed under its pid from its first session until its last has ended.
  void list(const ProcessRef& holder);
  [[nodiscard]] ProcessRef find(std::uint32_t pid) const;
  void retire(Process& process);

 private:
  void join_job(Process& process, const Peer& peer, const pb::Hello& hello);
  void open_account(Process& process);
  void watch(const ProcessRef& process, Fd pidfd);
  void await_death(const ProcessRef& process);

  asio::io_context* io_;
  Books* books_;
  Users* users_;
  Jobs* jobs_;
  std::function<void(Process&)> on_death_;
  std::map<std::uint32_t, std::weak_ptr<Process>> holders_;
};

}  // namespace gb
