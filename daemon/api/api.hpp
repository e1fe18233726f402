// Turns the requests on a connection into calls on the core, and its answers into replies.
#pragma once

#include "daemon/api/subscriptions.hpp"
#include "daemon/core/core.hpp"
#include "daemon/device/device.hpp"
#include "daemon/history/history.hpp"
#include "daemon/ipc/connection.hpp"
#include "daemon/monitor/linux_host.hpp"
#include "daemon/monitor/user_database.hpp"
#include "daemon/reports/refusal_log.hpp"

namespace gb {

struct Window;

// What the requests on one connection have set up.
struct Client final : Link {
  Client(asio::io_context& context, ConnectionRef its) : io(&context), connection(std::move(its)) {}
  void hang_up() override { connection->close(); }
  void ask_to_trim(DeviceSet devices, Bytes wanted) override;
  void ask_to_stop(Millis grace, const std::string& cancelled_by) override;
  void order_parking(const ParkOrder& order) override;
  std::unique_ptr<ProcessWatch> watch_peer() override;

  asio::io_context* io;
  ConnectionRef connection;
  bool has_greeted = false;
  SessionRef session;  // an observer has none
  std::shared_ptr<Window> window;
  std::optional<Subscription> subscription;
  std::size_t calls_in_flight = 0;
  DeviceSet working_on;  // those calls fail if any of these does
  WaitList waits;        // those that the core does not know of
};
using ClientRef = std::shared_ptr<Client>;

struct Api {
  Api(asio::io_context& context, LinuxHost& loop, Core& rules, Devices& managed, UserDatabase& user_database,
      History& records);

  // Until the connection closes.
  Task<> converse(ConnectionRef connection);
  // Ends the calls that wait for the drivers of these devices, which are out of service. Their connections go
  // with them, since a driver may yet write to a window; their sessions stay.
  void fail_calls_on(DeviceSet failed) const;
  // The report that `status`, `top` and the metrics show.
  void report(pb::Snapshot& out) const;
  // Waits until something has happened to the job, or the client calls its waits off. It looks again whenever
  // the job's watchers are woken: at each refusal, and at the job's end.
  Task<> watch_job(JobId id, Client& client, std::function<bool()> has_happened);
  void wake_watchers(JobId id) const;

  asio::io_context* io;
  LinuxHost* host;
  Core* core;
  Devices* devices;
  UserDatabase* names;
  History* history;
  RefusalLog refusals;
  std::set<Client*> clients;
  ChangeAnnouncer changes;
  WaitList buffer_names_changed;
  WaitList job_states_changed;
  // The last jobs that ended, so that `wait` needs no history for them.
  static constexpr std::size_t max_recent_endings = 4096;
  std::deque<std::pair<JobId, pb::JobEnded>> recent_endings;

 private:
  void note_end(const FinishedJob& job);

  std::map<JobId, WaitList> watchers_;
};

}  // namespace gb
