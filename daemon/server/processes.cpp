#include "daemon/server/processes.hpp"

#include "proto/model/text.hpp"
#include "proto/wire/encode.hpp"

namespace gb {

ProcessRef Processes::meet(Connection& connection, const pb::Hello& hello) {
  const Peer& peer = connection.peer();
  auto process = std::make_shared<Process>();
  process->pid = peer.pid;
  process->command = command_of(peer.pid);
  process->token = hello.job_token();
  process->user = connection.user();
  process->lease = users_->lease(process->user, {Resource::descriptors});
  watch(process, open_pidfd(connection.socket(), peer.pid));
  process->start_ticks = start_ticks_of(peer.pid);
  join_job(*process, peer, hello);
  if (hello.role() != pb::Hello::LAUNCHER) open_account(*process);
  return process;
}

ProcessRef Processes::restore(const journal::Session& record, JobRef job) {
  std::optional<Fd> pidfd = find_process(record.pid(), record.start_ticks());
  if (!pidfd) return nullptr;
  if (ProcessRef known = find(record.pid()); known && !record.is_launcher() && known->job == job)
    return known;

  auto process = std::make_shared<Process>();
  process->pid = record.pid();
  process->start_ticks = record.start_ticks();
  process->command = printable(record.command());
  process->token = record.token();
  process->user = users_->get(record.uid());
  process->job = std::move(job);
  process->lease = Users::lease_regardless(process->user, {Resource::descriptors});
  watch(process, std::move(*pidfd));
  if (!record.is_launcher()) open_account(*process);
  return process;
}

void Processes::join_job(Process& process, const Peer& peer, const pb::Hello& hello) {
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

void Processes::open_account(Process& process) {
  process.party = books_->open(Scope::process, process.pid, process.command, process.job->party);
  process.party->pid = process.pid;
}

void Processes::watch(const ProcessRef& process, Fd pidfd) {
  if (!pidfd) return;
  process->pidfd = std::make_unique<Descriptor>(*io_, pidfd.get());
  pidfd.release();
  await_death(process);
}

void Processes::await_death(const ProcessRef& process) {
  const auto look = [this, watched = std::weak_ptr(process)](const boost::system::error_code& cancelled) {
    const ProcessRef ended = watched.lock();
    if (cancelled || !ended || !ended->pidfd) return;
    // Asio may hand an event for a descriptor that has just closed to the next one that is opened.
    if (!has_ended(ended->pidfd->native_handle())) return await_death(ended);
    on_death_(*ended);
  };
  process->pidfd->async_wait(Descriptor::wait_read, look);
}

void Processes::list(const ProcessRef& holder) {
  if (holder->pid != 0) holders_[holder->pid] = holder;
}

ProcessRef Processes::find(std::uint32_t pid) const {
  const auto listed = holders_.find(pid);
  return listed != holders_.end() ? listed->second.lock() : nullptr;
}

void Processes::retire(Process& process) {
  process.pidfd.reset();
  process.overheads.clear();
  process.job.reset();
  if (!process.kept_label.empty()) {
    process.party->pid = 0;
    process.party->name = process.kept_label;
  }
  if (find(process.pid).get() == &process) holders_.erase(process.pid);
}

}  // namespace gb
