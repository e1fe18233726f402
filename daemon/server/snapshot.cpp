#include "daemon/server/snapshot.hpp"

#include <unistd.h>

#include "proto/wire/encode.hpp"

namespace gb {
namespace {

std::optional<Bytes> overhead_of(const Survey::Findings* findings, std::uint32_t pid) {
  if (findings == nullptr || !findings->pids_match || pid == 0) return std::nullopt;
  const auto found = findings->unmanaged.processes.find(pid);
  return found != findings->unmanaged.processes.end() ? found->second : 0;
}

void add_device(const Service& service, const Device& device, pb::Snapshot::Device& out) {
  const DeviceInfo& info = device.info();
  const Party& machine = service.ledger.books().machine();
  const Account& account = machine.accounts[info.index];
  encode_for_report(info, out);
  out.set_budget_bytes(account.ceiling);
  out.set_used_bytes(account.used);
  out.set_reserved_bytes(account.reserved());
  out.set_available_bytes(device.fault() ? 0 : service.ledger.available(machine, info.index));
  if (const auto& fault = device.fault()) out.set_fault(*fault);
  out.set_peak_bytes(account.peak);
  out.set_spilled_bytes(service.residency.spilled_bytes(info.index));
  out.set_spill_limit_bytes(service.residency.limit(info.index));
  out.set_pinned_bytes(device.pinned_bytes());
  out.set_attachable(info.attachable);
  out.set_context_open(device.is_open());
  const Survey::Findings* findings = service.survey.findings(info.index);
  if (findings == nullptr) return;
  out.set_unmanaged_bytes(findings->unmanaged.total);
  out.set_unmanaged_is_lower_bound(findings->unmanaged.is_lower_bound);
  if (const auto own = overhead_of(findings, getpid())) out.set_daemon_bytes(*own);
}

void add_holders(const Service& service, DeviceIndex device, pb::Snapshot& out) {
  const Survey::Findings* findings = service.survey.findings(device);
  std::set<std::uint32_t> listed;
  for (const Process* process : service.holders.processes()) {
    const Account& account = process->party->accounts[device];
    const std::optional<Bytes> overhead = overhead_of(findings, process->pid);
    if (account.weight() == 0 && overhead.value_or(0) == 0) continue;
    listed.insert(process->pid);
    pb::Snapshot::Holder& row = *out.add_holders();
    row.set_pid(process->pid);
    row.set_user(process->user->name());
    row.set_command(process->command);
    row.set_job(process->job->id);
    row.set_device(device);
    row.set_used_bytes(account.used);
    if (overhead) row.set_overhead_bytes(*overhead);
  }
  if (findings == nullptr) return;
  for (const auto& [pid, bytes] : findings->unmanaged.processes) {
    if (bytes == 0 || (pid != 0 && listed.contains(pid))) continue;
    pb::Snapshot::Holder& row = *out.add_unmanaged();
    row.set_pid(pid);
    row.set_device(device);
    row.set_used_bytes(bytes);
    const auto name = findings->names.find(pid);
    if (name == findings->names.end()) continue;
    if (!name->second.command.empty()) row.set_command(name->second.command);
    if (const auto uid = name->second.uid) row.set_user(service.users.name_of(*uid));
  }
}

pb::Snapshot::Account& fill(pb::Snapshot::Account& row, const Party& party, DeviceIndex device) {
  const Account& account = party.accounts[device];
  row.set_id(party.id);
  row.set_name(party.name);
  row.set_device(device);
  row.set_used_bytes(account.used);
  row.set_reserved_bytes(account.reserved());
  if (account.ceiling != unlimited) row.set_limit_bytes(account.ceiling);
  row.set_peak_bytes(account.peak);
  return row;
}

void add_accounts(const Service& service, DeviceIndex device, pb::Snapshot& out) {
  for (const JobRef& job : service.jobs.all()) {
    const bool was_started_here =
        !job->token.empty() && (job->devices.empty() || job->devices.contains(device));
    if (!was_started_here && job->party->accounts[device].weight() == 0) continue;
    pb::Snapshot::Account& row = fill(*out.add_jobs(), *job->party, device);
    row.set_user(job->user->name());
    row.set_pid(job->party->pid);
    if (job->parent) row.set_parent(job->parent->id);
  }
  for (const UserRef& user : service.users.all()) {
    if (user->party->accounts[device].weight() == 0 && !service.policy.users.contains(user->uid)) continue;
    fill(*out.add_users(), *user->party, device).set_user(user->name());
  }
  for (const auto& [gid, group] : service.users.groups()) fill(*out.add_groups(), *group, device);
}

void add_buffer(const Buffer& buffer, const Holders::BufferUsers& users, pb::Snapshot::Buffer& row) {
  row.set_name(buffer.name);
  row.set_user(buffer.user);
  row.set_device(buffer.device->info().index);
  row.set_size_bytes(buffer.size);
  row.set_resident(!buffer.is_spilled() && !buffer.lost);
  row.set_lost(buffer.lost);
  row.set_spillable(buffer.spillable);
  row.set_attachable(buffer.medium != Medium::plain);
  row.set_attachments(users.attachments);
  if (users.pid != 0) row.set_open_in(users.pid);
  if (const std::uint64_t job = buffer.kept_for.value_or(0); job != 0) row.set_job(job);
  if (!buffer.sharing.text.empty()) row.set_shared_with(buffer.sharing.text);
}

void add_waiter(const Waiter& waiter, const Admission::Patience& patience, pb::Snapshot::Waiter& row) {
  const Party& asker = *waiter.ask.party;
  row.set_pid(patience.process->pid);
  row.set_user(patience.process->user->name());
  row.set_job(asker.scope == Scope::job ? asker.id : asker.parent->id);
  row.set_device(waiter.obstacle.option.device);
  row.set_wanted_bytes(waiter.obstacle.option.size);
  row.set_blocked_by(name_of(waiter.obstacle.limit));
  row.set_command(asker.name);
  row.set_waited_ms(patience.wait->elapsed());
}

}  // namespace

void take_snapshot(Service& service, pb::Snapshot& out) {
  service.holders.reap_detached();
  service.creditors.sweep(service.ledger.books().devices());
  service.admission.settle();
  if (const auto& fault = service.journal.fault()) out.set_journal_fault(*fault);
  for (const auto& [index, device] : service.devices) {
    add_device(service, device, *out.add_devices());
    add_holders(service, index, out);
    add_accounts(service, index, out);
  }
  auto users = service.holders.buffer_users();
  for (const auto& [serial, buffer] : service.store.buffers()) {
    if (buffer->is_ready()) add_buffer(*buffer, users[buffer], *out.add_buffers());
  }
  for (const auto& [ticket, waiter] : service.ledger.queues().waiters()) {
    add_waiter(waiter, service.admission.patience_of(ticket), *out.add_waiters());
  }
}

}  // namespace gb
