#include "daemon/server/holders.hpp"

#include "proto/model/error.hpp"
#include "proto/wire/encode.hpp"

namespace gb {
namespace {

bool is_gone(const Session& session) {
  Process& process = *session.process;
  if (process.pidfd && has_ended(process.pidfd->native_handle())) return true;
  if (!session.credit) return session.connections.empty();
  // A dying process drops the page before the driver has its memory back; its pidfd tells when.
  return !session.credit->is_mapped() && !(process.pidfd && is_exiting(process.pid));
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

void Holders::greet(Connection& connection, const pb::Hello& hello) {
  SessionRef session;
  if (hello.session() != 0) {
    const auto found = sessions_.find(hello.session());
    if (found == sessions_.end() || found->second->process->pid != connection.peer().pid) {
      throw Error(Cause::not_found, "the daemon does not know this process's session");
    }
    session = found->second;
    detached_.erase(session);
  } else {
    session = std::make_shared<Session>();
    session->id = random_id();
    if (hello.role() != pb::Hello::LAUNCHER) {
      session->lease = users_->lease(connection.user(), {Resource::descriptors});
      session->credit = std::make_unique<Credit>(*creditors_);
    }
    session->process = process_of(connection, hello);
    session->process->sessions.insert(session.get());
    sessions_[session->id] = session;
    publish_ceilings(*session);
    on_arrival();
  }
  session->connections.insert(&connection);
  connection.state().session = session;
}

std::shared_ptr<Process> Holders::process_of(Connection& connection, const pb::Hello& hello) {
  const Peer& peer = connection.peer();
  const bool holds = hello.role() != pb::Hello::LAUNCHER;
  if (const auto known = holders_by_pid_.find(peer.pid); holds && known != holders_by_pid_.end()) {
    // The hooks and the library in one process are one holder; what was there before an exec is not.
    auto process = known->second.lock();
    std::vector<SessionRef> earlier;
    for (const Session* session : process->sessions) earlier.push_back(sessions_.at(session->id));
    end_if_gone(std::move(earlier));
    if (!process->sessions.empty() && process->user == connection.user() &&
        process->token == hello.job_token())
      return process;
  }

  auto process = std::make_shared<Process>();
  process->pid = peer.pid;
  process->command = command_of(peer.pid);
  process->token = hello.job_token();
  process->user = connection.user();
  process->lease = users_->lease(process->user, {Resource::descriptors});
  if (Fd pidfd = open_pidfd(connection.socket(), peer.pid)) {
    process->pidfd = std::make_unique<Descriptor>(*io_, pidfd.release());
    await_death(process);
  }
  join_job(*process, peer, hello);
  if (holds) {
    process->party = books_->open(Scope::process, peer.pid, process->command, process->job->party);
    process->party->pid = peer.pid;
    if (peer.pid != 0) holders_by_pid_[peer.pid] = process;
  }
  return process;
}

void Holders::await_death(const std::shared_ptr<Process>& process) {
  process->pidfd->async_wait(Descriptor::wait_read,
                             [this, watched = std::weak_ptr(process)](const auto& cancelled) {
                               const auto ended = watched.lock();
                               if (cancelled || !ended || !ended->pidfd) return;
                               // Asio may hand an event for a descriptor that has just closed to the next one
                               // that is opened.
                               if (!has_ended(ended->pidfd->native_handle())) return await_death(ended);
                               while (!ended->sessions.empty())
                                 end(sessions_.at((*ended->sessions.begin())->id));
                             });
}

void Holders::join_job(Process& process, const Peer& peer, const pb::Hello& hello) {
  if (!process.token.empty()) {
    JobRef job = jobs_->find_by_token(process.token);
    if (!job) {
      process.warning = "the job in $GPUBUDGET_JOB has ended, or is another daemon's";
    } else if (job->user != process.user) {
      process.warning = "the job in $GPUBUDGET_JOB belongs to user " + job->user->name();
    } else {
      process.job = std::move(job);
    }
  }
  if (!process.job && hello.role() != pb::Hello::LAUNCHER) {
    JobTerms terms{.command = process.command};
    if (hello.has_limit()) terms.limit = decode(hello.limit());
    process.job = jobs_->open(process.user, peer.pid, peer.gids, nullptr, std::move(terms));
  }
}

void Holders::detach(Connection& connection) {
  const SessionRef session = connection.state().session;
  if (!session || !session->process) return;
  session->connections.erase(&connection);
  if (!session->connections.empty()) return;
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
  session->credit.reset();
  session->lease = {};

  const std::shared_ptr<Process> process = std::exchange(session->process, nullptr);
  process->sessions.erase(session.get());
  if (!process->sessions.empty()) return;
  process->pidfd.reset();
  process->overheads.clear();
  process->job.reset();
  if (!process->party) return;
  if (!process->kept_label.empty()) {
    process->party->pid = 0;
    process->party->name = process->kept_label;
  }
  const auto listed = holders_by_pid_.find(process->pid);
  if (listed != holders_by_pid_.end() && listed->second.lock() == process) holders_by_pid_.erase(listed);
  on_departure(process->pid);
}

void Holders::end_all() {
  for (const SessionRef& session : values(sessions_)) end(session);
}

void Holders::end_if_gone(std::vector<SessionRef> sessions) {
  for (SessionRef& session : sessions) {
    if (session->process && is_gone(*session)) end(std::move(session));
  }
}

void Holders::reap_detached() {
  end_if_gone({detached_.begin(), detached_.end()});
}

void Holders::reap(const Job& job) {
  std::vector<SessionRef> sessions = values(sessions_);
  std::erase_if(sessions, [&](const SessionRef& session) {
    return !session->credit || !session->process->job->is_within(job);
  });
  end_if_gone(std::move(sessions));
}

void Holders::look_for_execs() {
  std::vector<SessionRef> unmapped;
  for (const auto& [id, session] : sessions_) {
    if (session->credit && !session->credit->is_mapped()) unmapped.push_back(session);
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
      BufferUsers& of_buffer = users[claim.attachment ? claim.attachment.get() : claim.buffer.get()];
      of_buffer.pid = session->process->pid;
      if (claim.attachment) ++of_buffer.attachments;
    }
  }
  return users;
}

SizeClasses Holders::live_allocations(const Job& job) const {
  SizeClasses live;
  for (const auto& [id, session] : sessions_) {
    if (session->credit && session->process->job->is_within(job)) live.add(session->credit->page().tally);
  }
  return live;
}

}  // namespace gb
