#include "daemon/server/survey.hpp"

#include <unistd.h>

namespace gb {
namespace {

std::uint32_t own_pid() {
  return static_cast<std::uint32_t>(getpid());
}

}  // namespace

Survey::Survey(asio::io_context& io, Books& books, Devices& devices, Holders& holders, Users& users)
    : io_(&io), books_(&books), devices_(&devices), holders_(&holders), users_(&users) {
  for (const auto& [index, device] : devices) {
    if (std::unique_ptr<Meter> meter = open_meter(device.info())) sites_[index].meter = std::move(meter);
  }
}

void Survey::start_refreshing() {
  last_started_ = Clock::now();
  for (const auto& [device, site] : sites_) {
    ++refreshing_;
    spawn(*io_, refresh(device), [this](const std::exception_ptr& error) {
      if (--refreshing_ == 0) refreshed_.wake_all();
      if (error) std::rethrow_exception(error);
    });
  }
}

Task<> Survey::catch_up() {
  constexpr std::chrono::milliseconds patience(100);
  if (Clock::now() - last_started_ > std::chrono::milliseconds(interval)) {
    start_refreshing();
    catching_up_until_ = last_started_ + patience;
  }
  if (refreshing_ == 0 || Clock::now() >= catching_up_until_) co_return;
  Wait wait(*io_, patience.count());
  wait.join(refreshed_);
  co_await wait.sleep();
}

// The most that each process had allocated since the last call. A reading takes time, and what came and
// went meanwhile must not be taken for a stranger's.
BytesByPid Survey::known_bytes(DeviceIndex device) {
  Device& own = devices_->at(device);
  BytesByPid known{{own_pid(), own.recent_peak()}};
  own.restart_peak();
  for (const auto& [id, session] : holders_->sessions()) {
    if (!session->credit) continue;
    session->credit->read(device);
    known[session->process->pid] += session->credit->recent_peak(device);
    session->credit->restart_peak(device);
  }
  return known;
}

Task<> Survey::refresh(DeviceIndex device) {
  if (!sites_.contains(device) || std::exchange(sites_.at(device).is_being_read, true)) co_return;
  Site& site = sites_.at(device);
  known_bytes(device);
  site.departed.clear();
  std::optional<Reading> reading;
  std::map<std::uint32_t, Stranger> names;
  co_await site.reader.run([&] {
    reading = site.meter->read();
    if (!reading) return;
    for (const auto& [pid, bytes] : reading->processes) names[pid] = {command_of(pid), uid_of(pid)};
  });
  site.is_being_read = false;
  site.is_lost = site.meter->is_lost();
  if (!reading) {
    site.findings.reset();
    publish(device, {});
    co_return;
  }

  reading->total = saturating_sub(reading->total, devices_->at(device).recent_inherited());
  const BytesByPid known = known_bytes(device);
  for (const std::uint32_t pid : site.departed)
    reading->total = saturating_sub(reading->total, std::exchange(reading->processes[pid], 0));
  std::erase_if(reading->processes, [](const auto& process) { return process.second == 0; });
  const auto is_known = [&](const auto& process) { return known.contains(process.first); };
  site.pids_match =
      site.pids_match || !reading->host_pids || std::ranges::any_of(reading->processes, is_known);
  const bool pids_match = site.pids_match || reading->processes.empty();
  site.findings = Findings{subtract(*reading, known, pids_match), pids_match, names};
  publish(device, site.findings->unmanaged);
  release_set_asides(device, *reading);
  for (const auto& [pid, name] : names) {
    if (name.uid) co_await users_->learn_name(*name.uid);
  }
}

void Survey::publish(DeviceIndex device, const Unmanaged& unmanaged) {
  const auto bytes_of = [&](std::uint32_t pid) {
    const auto found = unmanaged.processes.find(pid);
    return pid != 0 && found != unmanaged.processes.end() ? found->second : 0;
  };
  books_->set_unmanaged(device, unmanaged.total,
                        devices_->at(device).is_open_for_ever() ? context_bytes(device) : 0);
  for (Process* process : holders_->processes()) {
    Charge& overhead = process->overheads[device];
    const Bytes bytes = bytes_of(process->pid);
    if (overhead.bytes() != bytes)
      overhead = books_->post(process->party, device, Purpose::overhead, bytes, 0);
  }
}

// Once the driver shows a job's process, its context is in the figures and need not be set aside too.
void Survey::release_set_asides(DeviceIndex device, const Reading& reading) {
  if (books_->card(device).set_aside == 0) return;
  const auto release = [&](Grant& reservation) {
    std::erase_if(reservation.contexts, [&](const Charge& context) { return context.device() == device; });
  };
  for (const auto& [id, session] : holders_->sessions()) {
    if (!session->credit) continue;
    const bool has_context = sites_.at(device).pids_match ? reading.processes.contains(session->process->pid)
                                                          : session->credit->devices().contains(device);
    if (!has_context) continue;
    for (auto& [handle, claim] : session->claims) release(claim.reservation);
    for (Job* job : session->process->job->lineage()) release(job->reservation);
  }
}

void Survey::take_context_cost(DeviceIndex device, Bytes total_before) {
  const Findings* now = findings(device);
  if (now == nullptr) return;
  const auto own = now->unmanaged.processes.find(own_pid());
  sites_.at(device).context_bytes = own != now->unmanaged.processes.end()
                                        ? own->second
                                        : saturating_sub(now->unmanaged.total, total_before);
}

void Survey::forget(std::uint32_t pid) {
  // One that only said goodbye still has its context.
  if (pid == 0 || sites_.empty() || (uid_of(pid) && !is_exiting(pid))) return;
  for (auto& [device, site] : sites_) {
    site.departed.insert(pid);
    if (!site.findings) continue;
    Unmanaged& unmanaged = site.findings->unmanaged;
    if (const auto gone = unmanaged.processes.extract(pid)) unmanaged.total -= gone.mapped();
    books_->set_unmanaged(device, unmanaged.total, books_->card(device).permanent);
  }
}

const Survey::Findings* Survey::findings(DeviceIndex device) const {
  const auto site = sites_.find(device);
  if (site == sites_.end()) return nullptr;
  const std::optional<Findings>& findings = site->second.findings;
  return findings ? &*findings : nullptr;
}

bool Survey::is_lost(DeviceIndex device) const {
  return sites_.contains(device) && sites_.at(device).is_lost;
}

Millis Survey::busy_for(DeviceIndex device) const {
  return sites_.contains(device) ? sites_.at(device).reader.busy_for() : 0;
}

Bytes Survey::context_bytes(DeviceIndex device) const {
  const auto site = sites_.find(device);
  return site != sites_.end() ? site->second.context_bytes : 0;
}

}  // namespace gb
