#include "daemon/core/sessions.hpp"

#include "daemon/core/job_summary.hpp"
#include "proto/model/text.hpp"

namespace gb {

SessionRef Sessions::greet(Link& link, const Greeting& greeting) {
  const auto found = sessions_.find(greeting.session);
  // Only a process that is older than the daemon can have had its session from an earlier one.
  if (found != sessions_.end() ? found->second->process->pid() != greeting.credentials.pid
                               : greeting.session != 0 && link.watch_peer()->start_ticks > host_->start_ticks)
    throw Error(Cause::not_found, "the daemon does not know this process's session");

  SessionRef session = found != sessions_.end() ? found->second : nullptr;
  if (!session) {
    Lease lease;  // for its credit page
    if (!greeting.is_launcher)
      lease = users_->lease(users_->get(greeting.credentials.uid), {Resource::descriptors});
    const bool is_new = greeting.session == 0;
    // A launcher has no holdings to report, so it is as good as recovered.
    const Session::State old = greeting.is_launcher ? Session::State::recovered : Session::State::unrecorded;
    session = add(is_new ? host_->random() : greeting.session, is_new ? Session::State::unannounced : old,
                  process_of(link, greeting), greeting.is_launcher, std::move(lease));
  }
  detached_.erase(session->id);
  session->links.push_back(&link);
  if (!session->credit) return session;
  for (Job* job : session->process->job->lineage()) {
    if (job->summary.governed()) continue;
    job->summary.set_governed(true);
    if (!job->token.empty()) jobs_->save(*job);
  }
  return session;
}

// The hooks and the library in one process are one holder; what was there before an exec is not.
ProcessRef Sessions::process_of(Link& link, const Greeting& greeting) {
  const JobToken token = token_of(greeting);
  const UserRef user = users_->get(greeting.credentials.uid);
  if (const auto listed = holders_.find(greeting.credentials.pid);
      listed != holders_.end() && !greeting.is_launcher) {
    ProcessRef known = listed->second;
    end_if_gone(known->sessions);
    if (!known->sessions.empty() && known->user == user && known->token == token) return known;
  }
  auto process =
      std::make_shared<Process>(Process{.credentials = greeting.credentials, .token = token, .user = user});
  process->lease = users_->lease(user, {Resource::descriptors});
  process->watch = link.watch_peer();
  process->command = process->watch->command;
  join_job(*process, greeting);
  return process;
}

// No token takes a process out of the cluster job that it is in.
JobToken Sessions::token_of(const Greeting& greeting) const {
  constexpr std::size_t max_token_bytes = 64;  // more than any job's
  JobToken token = greeting.token.empty() ? token_of_ancestor(greeting.credentials)
                                          : greeting.token.substr(0, max_token_bytes);
  const JobRef outer = cluster_jobs_->job_of(greeting.credentials.pid);
  if (!outer) return token;
  const JobRef named = jobs_->find(token);
  return named && named->is_within(*outer) && named->user->uid == greeting.credentials.uid ? token
                                                                                           : outer->token;
}

// A process that has lost $GPUBUDGET_JOB still descends from its job's keeper, which adopts orphans. Empty if
// it is in no job of its user's.
JobToken Sessions::token_of_ancestor(const Credentials& credentials) const {
  constexpr int max_generations = 256;
  std::uint32_t pid = launchers_.empty() ? 0 : credentials.pid;
  for (int generation = 0; pid != 0 && generation < max_generations; ++generation) {
    pid = host_->parent_of(pid);
    const auto found = launchers_.find(pid);
    if (found == launchers_.end() || found->second->watch->has_ended()) continue;
    if (const JobRef& job = found->second->job; job && job->user->uid == credentials.uid) return job->token;
  }
  return "";
}

void Sessions::join_job(Process& process, const Greeting& greeting) {
  const JobTerms own_terms{.command = process.command, .limit = greeting.limit};
  if (!process.token.empty()) {
    JobRef job = jobs_->find(process.token);
    if (!job && greeting.session != 0) {
      process.job = jobs_->open_placeholder(process.credentials, nullptr, own_terms, process.token);
    } else if (!job) {
      process.warning = "the job in $GPUBUDGET_JOB has ended, or is another daemon's";
    } else if (job->user != process.user && !job->cluster) {
      process.warning = "the job in $GPUBUDGET_JOB belongs to user " + job->user->name();
    } else {
      process.job = std::move(job);
    }
  }
  if (process.job || greeting.is_launcher) return;
  process.job = jobs_->open(process.credentials, nullptr, own_terms);
  jobs_->start(*process.job);
  jobs_->save(*process.job);
}

SessionRef Sessions::restore(const journal::Session& record, JobRef job) {
  if (record.id() == 0 || sessions_.contains(record.id()) || (!job && !record.is_launcher())) return nullptr;
  std::unique_ptr<ProcessWatch> watch = host_->find_process(record.pid(), record.start_ticks());
  if (!watch) return nullptr;
  const UserRef user = users_->get(record.uid());
  const auto listed = holders_.find(record.pid());
  const bool is_known = listed != holders_.end() && !record.is_launcher() && listed->second->job == job;
  ProcessRef process =
      is_known ? listed->second
               : std::make_shared<Process>(Process{.credentials = {record.pid(), record.uid()},
                                                   .command = printable(record.command()),
                                                   .token = record.token(),
                                                   .user = user,
                                                   .job = std::move(job),
                                                   .watch = std::move(watch),
                                                   .lease = Lease(user, {Resource::descriptors})});
  return add(record.id(), record.is_unrecorded() ? Session::State::unrecorded : Session::State::recovered,
             std::move(process), record.is_launcher(),
             record.is_launcher() ? Lease() : Lease(user, {Resource::descriptors}));
}

SessionRef Sessions::add(std::uint64_t id, Session::State state, ProcessRef process, bool is_launcher,
                         Lease lease) {
  auto session = std::make_shared<Session>(
      Session{.journal = journal_, .id = id, .state = state, .lease = std::move(lease)});
  // Its holder may still have handles that this daemon has never heard of.
  if (session->predates_daemon()) session->next_handle = host_->random() >> 1U;
  if (!is_launcher) session->credit = std::make_unique<Credit>(*credit_, id, host_->new_page());
  if (!is_launcher && !process->party) {
    process->party = tree_->open(Scope::process, process->pid(), process->command, process->job->party);
    process->party->pid = process->pid();
    if (process->pid() != 0) holders_[process->pid()] = process;
  }
  if (is_launcher && process->pid() != 0) launchers_[process->pid()] = process;
  process->watch->on_death = [this, dead = process.get()] {
    for (const std::uint64_t each : std::set(dead->sessions)) end(sessions_.at(each));
  };
  process->sessions.insert(id);
  if (!is_launcher) process->job->holders.push_back(session.get());
  session->process = std::move(process);
  sessions_[id] = session;
  ++count_so_far_;
  session->save();
  publish_ceilings(*session);
  return session;
}

void Sessions::detach(const SessionRef& session, const Link& link) {
  if (!session->process) return;
  admission_->cancel(*session, &link);
  trimmer_->unsubscribe(link);
  if (session->parker.link == &link) {
    session->parker.link = nullptr;
    host_->wake();
  }
  std::erase(session->links, &link);
  if (!session->links.empty()) return;
  if (session->state == Session::State::unannounced) return end(session);
  detached_.insert(session->id);
  end_if_gone({session->id});
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller's reference may be the one that is erased
void Sessions::end(SessionRef session, const Link* spared) {
  if (!session->process) return;
  for (Link* link : std::exchange(session->links, {})) {
    trimmer_->unsubscribe(*link);
    if (link != spared) link->hang_up();
  }
  admission_->cancel(*session);
  sessions_.erase(session->id);
  detached_.erase(session->id);
  session->claims.clear();
  session->lease = {};
  session->entry = {};
  const ProcessRef process = std::exchange(session->process, nullptr);
  if (session->credit) {
    std::erase(process->job->holders, session.get());
    if (process->job->party->is_parked) host_->wake();
    note_leftovers(*process->job, session->credit->page());
    session->credit.reset();  // which reads the page once more, for the peaks
    for (Job* job : process->job->lineage()) {
      if (!job->token.empty()) jobs_->save(*job);
    }
  }

  process->sessions.erase(session->id);
  if (!process->sessions.empty()) return;
  auto& by_pid = process->party ? holders_ : launchers_;
  if (const auto listed = by_pid.find(process->pid()); listed != by_pid.end() && listed->second == process)
    by_pid.erase(listed);
  if (!process->party) return;
  if (!process->kept_label.empty()) {
    process->party->pid = 0;
    process->party->name = process->kept_label;
  }
  on_departure(*process);
}

void Sessions::end_all() {
  while (!sessions_.empty()) end(sessions_.begin()->second);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): ending a session takes it out of the caller's set
void Sessions::end_if_gone(std::set<std::uint64_t> ids) {
  for (const std::uint64_t id : ids) {
    if (sessions_.at(id)->is_gone()) end(sessions_.at(id));
  }
}

void Sessions::reap(const std::function<bool(const Session&)>& is_suspect) {
  std::set<std::uint64_t> suspects;
  for (const auto& [id, session] : sessions_) {
    if (is_suspect(*session)) suspects.insert(id);
  }
  end_if_gone(std::move(suspects));
}

void Sessions::publish_ceilings(const Session& session) const {
  if (!session.credit) return;
  const Process& process = *session.process;
  for (const DeviceIndex device : tree_->devices())
    session.credit->page().set_ceiling(
        device, visible_size(*process.job, device, tree_->ceiling(*process.party, device)));
}

void Sessions::publish_ceilings() const {
  for (const auto& [id, session] : sessions_) publish_ceilings(*session);
}

std::vector<Process*> Sessions::holders() const {
  std::vector<Process*> processes;
  for (const auto& [id, session] : sessions_) {
    Process& process = *session->process;
    if (process.party && *process.sessions.begin() == id) processes.push_back(&process);
  }
  std::ranges::sort(processes, {}, &Process::pid);
  return processes;
}

std::map<const Buffer*, Sessions::BufferUsers> Sessions::buffer_users() const {
  std::map<const Buffer*, BufferUsers> users;
  for (const auto& [id, session] : sessions_) {
    for (const auto& [handle, claim] : session->claims) {
      BufferUsers& of_buffer = users[claim.target()];
      of_buffer.pid = session->process->pid();
      if (claim.attachment) ++of_buffer.attachments;
    }
  }
  return users;
}

}  // namespace gb
