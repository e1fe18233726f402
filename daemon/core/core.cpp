#include "daemon/core/core.hpp"

namespace gb {
namespace {

constexpr Millis exec_check_interval = 2000;  // unless somebody waits; each check is a system call per holder

std::vector<DeviceInfo> infos_of(const DeviceTable& devices) {
  std::vector<DeviceInfo> infos;
  for (const auto& [index, device] : devices) infos.push_back(device->info);
  return infos;
}

}  // namespace

Core::Core(Host& machine, DeviceTable managed, Policy first_policy)
    : host(&machine),
      devices(std::move(managed)),
      journal([this] { host->wake(); }),
      ledger(infos_of(devices), [this] { host->wake(); }) {
  arbiter.set_reclaimers({&sessions, &credit, &residency, &park_reclaimer});  // the cheapest first
  admission.parks_for_deadlock = std::bind_front(&ParkReclaimer::break_deadlock, &park_reclaimer);
  unmanaged.on_reading = [this] {
    cluster_jobs.follow_contexts();
    if (!parking.is_idle()) host->wake();
  };
  sessions.on_departure = [this](const Process& process) {
    unmanaged.forget(process);
    cluster_jobs.follow_contexts();
  };
  jobs.on_end = [this](const Job& job) {
    store.end_job(job.id);
    if (on_finished) on_finished(close_accounts(job, ledger.tree()));
  };
  store.on_released = [this] {
    if (residency.has_blocked()) host->wake();
  };
  reload(std::move(first_policy));
}

Millis Core::run(Millis now) {
  Millis next = admission.run(now);
  const auto finds_new_stalls = [this] { return ledger.set_stalls(parking.stalls()); };
  while (residency.resume_blocked() || parking.run() || finds_new_stalls()) next = admission.run(now);
  journal.flush();
  return std::min(next, availability.run(now));
}

void Core::refresh(DeviceSet on, Millis now) {
  arbiter.collect(on);
  ledger.tree().forget_unspent(on);
  run(now);
}

void Core::poll(Millis now) {
  set_time(now);
  cluster_jobs.poll();
  parking.poll();
  run(now);
  const bool has_waiters = !admission.requests().empty();
  if (has_waiters || now >= next_exec_check_) {
    // An exec closes no socket that a forked child still has, so it must be looked for.
    sessions.reap(&Session::may_be_gone_unreported);
    next_exec_check_ = now + exec_check_interval;
  }
  if (has_waiters) {
    arbiter.collect(ledger.tree().devices());  // a holder may have been stopped before it could ring
    admission.poll_waiters();
  }
  for (const auto& [index, device] : devices) admission.relieve(index);
  steering.poll();
  availability.poll(now);
  accounting.poll();
}

void Core::reload(Policy new_policy) {
  // Credit that was handed out under the old limits must not be spent under the new.
  arbiter.collect(ledger.tree().devices());
  policy = std::move(new_policy);
  for (const auto& [index, limits] : policy.devices)
    ledger.tree().set_budget(index, limits.budget, limits.usable);
  const auto old_groups = users.group_accounts();
  users.apply_policy();
  jobs.apply_policy();
  sessions.publish_ceilings();
  ledger.set_fair(policy.settings.is_fair);
  ledger.review();
  admission.serve_waiters();
  for (const auto& [index, device] : devices) admission.relieve(index);
}

void Core::set_fault(DeviceIndex device, std::optional<std::string> fault) {
  ledger.tree().capacity(device).is_offline = fault.has_value();
  devices.at(device)->fault = std::move(fault);
  if (devices.at(device)->fault) admission.fail_on(*devices.at(device));
  ledger.review();
  arbiter.collect(DeviceSet::only(device));
}

void Core::stop() {
  credit.collect_for_the_last_time(ledger.tree().devices());
  for (const JobRef& job : jobs.all()) jobs.save(*job);
  accounting.save_recent_use();
  on_finished = nullptr;
  journal.try_commit();
  journal.write_to(nullptr);
  cluster_jobs.clear();
  sessions.end_all();
  parking.clear();
  ledger.set_stalls({});
  store.clear();
}

}  // namespace gb
