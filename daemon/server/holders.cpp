#include "daemon/server/holders.hpp"

#include <unistd.h>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/encode.hpp"

namespace gb {
namespace {

constexpr std::size_t max_token_bytes = 64;  // more than any that a job has

// Or it may be, where /proc does not say.
bool is_older_than_daemon(std::uint32_t pid) {
  static const std::uint64_t own = start_ticks_of(static_cast<std::uint32_t>(getpid()));
  return start_ticks_of(pid) <= own;
}

// A holder may still have handles that this daemon has never heard of.
std::uint64_t unused_handle() {
  return random_id() >> 1U;
}

bool is_gone(const Session& session) {
  Process& process = *session.process;
  if (process.pidfd && has_ended(process.pidfd->native_handle())) return true;
  if (session.is_foundling) return session.connections.empty();
  if (!session.credit || session.is_inherited) {  // there is no page to go by
    return !process.pidfd && session.connections.empty() && !find_process(process.pid, process.start_ticks);
  }
  // A dying process drops the page before the driver has its memory back; its pidfd tells when.
  return session.credit->was_unmapped() && !(process.pidfd && is_exiting(process.pid));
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

std::vector<Resource> resources_of(const Buffer& buffer) {
  std::vector resources{Resource::buffers};
  if (!buffer.name.empty()) resources.push_back(Resource::names);
  if (buffer.medium != Medium::plain) resources.push_back(Resource::descriptors);
  return resources;
}

void Holders::greet(Connection& connection, const pb::Hello& hello) {
  const std::uint32_t pid = connection.peer().pid;
  const auto found = sessions_.find(hello.session());
  SessionRef session = found != sessions_.end() ? found->second : nullptr;
  const bool is_foundling = !session && hello.session() != 0 && is_older_than_daemon(pid);
  if (session ? session->process->pid != pid : hello.session() != 0 && !is_foundling)
    throw Error(Cause::not_found, "the daemon does not know this process's session");
  if (!session) {
    Lease lease;
    if (hello.role() != pb::Hello::LAUNCHER)
      lease = users_->lease(connection.user(), {Resource::descriptors});
    session =
        add(is_foundling ? hello.session() : random_id(), process_of(connection, hello), std::move(lease));
    session->is_announced = session->is_inherited = session->is_foundling = is_foundling;
    if (is_foundling) session->next_handle = unused_handle();
    write_down(*session);
  }
  detached_.erase(session);
  session->connections.insert(&connection);
  connection.state().session = session;
}

SessionRef Holders::restore(const journal::Session& record, JobRef job) {
  if (sessions_.contains(record.id()) || (!job && !record.is_launcher())) return nullptr;
  std::optional<Fd> pidfd = find_process(record.pid(), record.start_ticks());
  if (!pidfd) return nullptr;
  const auto known = holders_by_pid_.find(record.pid());
  auto process = !record.is_launcher() && known != holders_by_pid_.end() ? known->second.lock() : nullptr;
  if (!process || process->job != job) {
    process = std::make_shared<Process>();
    process->pid = record.pid();
    process->start_ticks = record.start_ticks();
    process->command = printable(record.command());
    process->token = record.token();
    process->user = users_->get(record.uid());
    process->job = std::move(job);
    process->lease = Users::lease_regardless(process->user, {Resource::descriptors});
    watch(process, std::move(*pidfd));
    if (!record.is_launcher()) open_account(process);
  }
  Lease lease;
  if (process->party) lease = Users::lease_regardless(process->user, {Resource::descriptors});
  SessionRef session = add(record.id(), std::move(process), std::move(lease));
  session->is_announced = session->is_inherited = true;
  session->is_foundling = record.is_foundling();
  session->next_handle = unused_handle();
  write_down(*session);
  return session;
}

SessionRef Holders::add(std::uint64_t id, std::shared_ptr<Process> process, Lease lease) {
  auto session = std::make_shared<Session>();
  session->id = id;
  if (process->party) session->credit = std::make_unique<Credit>(*creditors_, id);
  session->lease = std::move(lease);
  session->process = std::move(process);
  session->process->sessions.insert(session.get());
  sessions_[id] = session;
  if (session->credit && session->process->pid != 0)
    holders_by_pid_[session->process->pid] = session->process;
  publish_ceilings(*session);
  on_arrival();
  return session;
}

void Holders::write_down(Session& session) {
  const Process& process = *session.process;
  journal::Record whole;
  journal::Session& record = *whole.mutable_session();
  record.set_id(session.id);
  record.set_pid(process.pid);
  record.set_start_ticks(process.start_ticks);
  record.set_uid(process.user->uid);
  record.set_command(process.command);
  record.set_token(process.token.substr(0, max_token_bytes));
  if (process.job) record.set_job(process.job->id);
  record.set_is_launcher(!session.credit);
  record.set_is_foundling(session.is_foundling);
  journal_->put(session.entry, whole);
}

void Holders::move_launcher(Session& session, JobRef job) {
  session.process->job = std::move(job);
  write_down(session);
}

void Holders::add_claim(Session& session, std::uint64_t handle, Claim claim) {
  session.claims.insert_or_assign(handle, std::move(claim));
  write_down(session, handle);
}

void Holders::write_down(Session& session, std::uint64_t handle) {
  Claim& claim = session.claims.at(handle);
  journal::Record whole;
  journal::Claim& record = *whole.mutable_claim();
  record.set_session(session.id);
  record.set_handle(handle);
  if (const Buffer* buffer = claim.attachment ? claim.attachment.get() : claim.buffer.get())
    record.set_buffer(buffer->entry.key());
  record.set_is_attachment(claim.attachment != nullptr);
  for (const Charge& charge : claim.reservation.charges)
    set(*record.add_reservation(), charge.device(), charge.bytes());
  journal_->put(claim.entry, whole);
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
  watch(process, open_pidfd(connection.socket(), peer.pid));
  process->start_ticks = start_ticks_of(peer.pid);
  join_job(*process, peer, hello);
  if (holds) open_account(process);
  return process;
}

void Holders::open_account(const std::shared_ptr<Process>& process) {
  process->party = books_->open(Scope::process, process->pid, process->command, process->job->party);
  process->party->pid = process->pid;
}

void Holders::watch(const std::shared_ptr<Process>& process, Fd pidfd) {
  if (!pidfd) return;
  process->pidfd = std::make_unique<Descriptor>(*io_, pidfd.get());
  pidfd.release();
  await_death(process);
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
  if (!session->is_announced) return end(session);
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
