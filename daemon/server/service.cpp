#include "daemon/server/service.hpp"

namespace gb {
namespace {

Devices make_devices(asio::io_context& io, Supervisor& supervisor, const cl::Discovery& discovery,
                     std::span<const DeviceInfo> managed) {
  Devices devices;
  for (const DeviceInfo& info : managed)
    devices.try_emplace(info.index, io, supervisor, discovery.ids.at(info.index), info);
  return devices;
}

}  // namespace

Service::Service(asio::io_context& context, Supervisor& manager, const cl::Discovery& discovery,
                 std::span<const DeviceInfo> managed, Policy first_policy)
    : io(&context),
      supervisor(&manager),
      journal([this] { asio::post(*io, [this] { journal.try_commit(); }); }),
      ledger(managed, [this] { asio::post(*io, [this] { admission.settle(); }); }),
      devices(make_devices(context, manager, discovery, managed)) {
  holders.on_departure = [this](std::uint32_t pid) { survey.forget(pid); };
  jobs.on_end = [this](std::uint64_t job) { store.end_job(job); };
  adopt(std::move(first_policy));
}

void Service::hand_over() {
  supervisor->bequeath();
  creditors.sweep_for_the_last_time();
  for (const JobRef& job : jobs.all()) jobs.write_down(*job);
  if (journal.size() == 1) machine_entry = {};
  journal.close();
  holders.end_all();
  residency.stop();
  store.clear();
  for (auto& [index, device] : devices) device.stop();
}

void Service::adopt(Policy new_policy) {
  policy = std::move(new_policy);
  // Credit that was handed out under the old limits must not be spent under the new.
  creditors.sweep(ledger.books().devices());
  for (auto& [index, device] : devices) {
    ledger.books().set_budget(index, policy.devices.at(index).budget, policy.devices.at(index).usable);
    residency.set_limit(index, policy.devices.at(index).spill);
    device.set_idle_time(policy.settings.context_idle);
  }
  const auto old_groups = users.groups();  // waiters point at them until they have been reviewed
  users.apply_policy();
  jobs.apply_policy();
  holders.publish_ceilings();
  ledger.review();
  admission.settle();
}

}  // namespace gb
