#include "daemon/server/holders.hpp"

#include <unistd.h>

#include "proto/model/error.hpp"

namespace gb {
namespace {

// Or it may be, where /proc does not say.
bool is_older_than_daemon(std::uint32_t pid) {
  static const std::uint64_t own = start_ticks_of(static_cast<std::uint32_t>(getpid()));
  return start_ticks_of(pid) <= own;
}

void record_leftovers(const Session& session) {
  const Tally& tally = session.credit->page().tally;
  for (Job* job : session.process->job->lineage()) {
    job->never_released.add(tally);
    job->summary.set_largest_request_bytes(
        std::max(job->summary.largest_request_bytes(), tally.largest_bytes.load()));
  }
}

std::vector<SessionRef> values(const std::map<std::uint64_t, SessionRef>& sessions) {
  std::vector<SessionRef> all;
  all.reserve(sessions.size());
  for (const auto& [id, session] : sessions) all.push_back(session);
  return all;
}

}  // namespace

Holders::Holders(asio::io_context& io, Books& books, Users& users, Jobs& jobs, Creditors& creditors,
                 Journal& journal)
    : books_(&books),
      users_(&users),
      jobs_(&jobs),
      creditors_(&creditors),
      journal_(&journal),
      processes_(io, books, users, jobs, [this](const Process& dead) {
        for (const SessionRef& session : sessions_of(dead)) end(session);
      }) {}

void Holders::greet(Connection& connection, const pb::Hello& hello) {
  const std::uint32_t pid = connection.peer().pid;
  const auto found = sessions_.find(hello.session());
  const bool is_known = found != sessions_.end();
  if (is_known ? found->second->process->pid != pid : hello.session() != 0 && !is_older_than_daemon(pid))
    throw Error(Cause::not_found, "the daemon does not know this process's session");
  const SessionRef session = is_known ? found->second : start(connection, hello);
  detached_.erase(session);
  session->connections.insert(&connection);
  connection.state().session = session;
}

SessionRef Holders::start(Connection& connection, const pb::Hello& hello) {
  Lease lease;
  if (hello.role() != pb::Hello::LAUNCHER) lease = users_->lease(connection.user(), {Resource::descriptors});
  const bool is_new = hello.session() == 0;
  const std::uint64_t id = is_new ? random_id() : hello.session();
  return add(id, is_new ? Standing::unannounced : Standing::foundling, process_of(connection, hello),
             std::move(lease));
}

// The hooks and the library in one process are one holder; what was there before an exec is not.
ProcessRef Holders::process_of(Connection& connection, const pb::Hello& hello) {
  if (ProcessRef known = processes_.find(connection.peer().pid);
      known && hello.role() != pb::Hello::LAUNCHER) {
    end_if_gone(sessions_of(*known));
    if (!known->sessions.empty() && known->user == connection.user() && known->token == hello.job_token())
      return known;
  }
  return processes_.meet(connection, hello);
}

SessionRef Holders::restore(const journal::Session& record, JobRef job) {
  if (record.id() == 0 || sessions_.contains(record.id()) || (!job && !record.is_launcher())) return nullptr;
  ProcessRef process = processes_.restore(record, std::move(job));
  if (!process) return nullptr;
  Lease lease;
  if (process->party) lease = Users::lease_regardless(process->user, {Resource::descriptors});
  return add(record.id(), record.is_foundling() ? Standing::foundling : Standing::inherited,
             std::move(process), std::move(lease));
}

SessionRef Holders::add(std::uint64_t id, Standing standing, ProcessRef process, Lease lease) {
  auto session = std::make_shared<Session>(
      Session{.journal = journal_, .id = id, .standing = standing, .lease = std::move(lease)});
  // Its holder may still have handles that this daemon has never heard of.
  if (session->predates_daemon()) session->next_handle = random_id() >> 1U;
  if (process->party) {
    session->credit = std::make_unique<Credit>(*creditors_, id);
    processes_.list(process);
  }
  process->sessions.insert(session.get());
  session->process = std::move(process);
  sessions_[id] = session;
  session->write_down();
  publish_ceilings(*session);
  return session;
}

std::vector<SessionRef> Holders::sessions_of(const Process& process) const {
  std::vector<SessionRef> sessions;
  sessions.reserve(process.sessions.size());
  for (const Session* session : process.sessions) sessions.push_back(sessions_.at(session->id));
  return sessions;
}

void Holders::detach(Connection& connection) {
  const SessionRef session = connection.state().session;
  if (!session || !session->process) return;
  session->connections.erase(&connection);
  if (!session->connections.empty()) return;
  if (session->standing == Standing::unannounced) return end(session);
  detached_.insert(session);
  end_if_gone({session});
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller's reference may be the one that is erased
void Holders::end(SessionRef session, const Connection* spared) {
  if (!session->process) return;
  if (session->credit) record_leftovers(*session);
  for (Connection* connection : std::exchange(session->connections, {})) {
    connection->state().waits.cancel_all();
    if (connection != spared) connection->close();
  }
  sessions_.erase(session->id);
  detached_.erase(session);
  session->claims.clear();
  const bool was_holder = std::exchange(session->credit, nullptr) != nullptr;
  session->lease = {};
  session->entry = {};
  if (was_holder) {
    for (Job* job : session->process->job->lineage()) {
      if (!job->token.empty()) jobs_->write_down(*job);  // for its peak
    }
  }

  const ProcessRef process = std::exchange(session->process, nullptr);
  process->sessions.erase(session.get());
  if (!process->sessions.empty()) return;
  processes_.retire(*process);
  if (process->party) on_departure(process->pid);
}

void Holders::end_all() {
  for (const SessionRef& session : values(sessions_)) end(session);
}

void Holders::end_if_gone(std::vector<SessionRef> sessions) {
  for (SessionRef& session : sessions) {
    if (session->process && session->is_gone()) end(std::move(session));
  }
}

void Holders::reap_detached() {
  end_if_gone({detached_.begin(), detached_.end()});
}

void Holders::reap(const Job& job) {
  std::vector<SessionRef> sessions = values(sessions_);
  std::erase_if(sessions, [&](const SessionRef& session) { return !session->holds_within(job); });
  end_if_gone(std::move(sessions));
}

void Holders::look_for_execs() {
  std::vector<SessionRef> unmapped;
  for (const auto& [id, session] : sessions_) {
    if (!session->process->pidfd || (session->credit && session->credit->was_unmapped()))
      unmapped.push_back(session);
  }
  end_if_gone(std::move(unmapped));
}

void Holders::publish_ceilings(const Session& session) const {
  if (!session.credit) return;
  for (const DeviceIndex device : books_->devices()) {
    session.credit->page().lines.at(device).set_ceiling(books_->ceiling(*session.process->party, device));
  }
}

void Holders::publish_ceilings() const {
  for (const auto& [id, session] : sessions_) publish_ceilings(*session);
}

std::vector<Process*> Holders::processes() const {
  std::vector<Process*> processes;
  for (const auto& [id, session] : sessions_) {
    Process& process = *session->process;
    if (process.party && *process.sessions.begin() == session.get()) processes.push_back(&process);
  }
  std::ranges::sort(processes, {}, &Process::pid);
  return processes;
}

std::map<const Buffer*, Holders::BufferUsers> Holders::buffer_users() const {
  std::map<const Buffer*, BufferUsers> users;
  for (const auto& [id, session] : sessions_) {
    for (const auto& [handle, claim] : session->claims) {
      BufferUsers& of_buffer = users[claim.target()];
      of_buffer.pid = session->process->pid;
      if (claim.attachment) ++of_buffer.attachments;
    }
  }
  return users;
}

SizeClasses Holders::live_allocations(const Job& job) const {
  SizeClasses live;
  for (const auto& [id, session] : sessions_) {
    if (session->holds_within(job)) live.add(session->credit->page().tally);
  }
  return live;
}

}  // namespace gb
