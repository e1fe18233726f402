#include "daemon/server/session.hpp"

namespace gb {

std::vector<Resource> resources_of(const Buffer& buffer) {
  std::vector resources{Resource::buffers};
  if (!buffer.name.empty()) resources.push_back(Resource::names);
  if (buffer.medium != Medium::plain) resources.push_back(Resource::descriptors);
  return resources;
}

bool Session::is_gone() const {
  if (process->pidfd && has_ended(process->pidfd->native_handle())) return true;
  if (standing == Standing::foundling) return connections.empty();
  if (!credit || predates_daemon())  // there is no page to go by
    return !process->pidfd && connections.empty() && !find_process(process->pid, process->start_ticks);
  // A dying process drops the page before the driver has its memory back; its pidfd tells when.
  return credit->was_unmapped() && !(process->pidfd && is_exiting(process->pid));
}

void Session::add_claim(std::uint64_t handle, Claim claim) {
  claims.insert_or_assign(handle, std::move(claim));
  write_down(handle);
}

void Session::move_launcher(JobRef job) {
  process->job = std::move(job);
  write_down();
}

void Session::write_down() {
  constexpr std::size_t max_token_bytes = 64;  // more than any that a job has
  journal::Record whole;
  journal::Session& record = *whole.mutable_session();
  record.set_id(id);
  record.set_pid(process->pid);
  record.set_start_ticks(process->start_ticks);
  record.set_uid(process->user->uid);
  record.set_command(process->command);
  record.set_token(process->token.substr(0, max_token_bytes));
  if (process->job) record.set_job(process->job->id);
  record.set_is_launcher(!credit);
  record.set_is_foundling(standing == Standing::foundling);
  journal->put(entry, whole);
}

void Session::write_down(std::uint64_t handle) {
  Claim& claim = claims.at(handle);
  journal::Record whole;
  journal::Claim& record = *whole.mutable_claim();
  record.set_session(id);
  record.set_handle(handle);
  if (const Buffer* buffer = claim.target()) record.set_buffer(buffer->entry.key());
  record.set_is_attachment(claim.attachment != nullptr);
  for (const Charge& charge : claim.reservation.charges)
    set(*record.add_reservation(), charge.device(), charge.bytes());
  journal->put(claim.entry, whole);
}

}  // namespace gb
