#include "daemon/server/health.hpp"

#include <spdlog/spdlog.h>

#include "proto/model/error.hpp"

namespace gb {
namespace {

Task<> open_device(Service& service, DeviceIndex index) {
  co_await service.survey.refresh(index);
  if (service.policy.settings.context_idle == 0) co_return;
  const Bytes before = service.ledger.books().card(index).unmanaged;
  co_await service.devices.at(index).open();
  co_await service.survey.refresh(index);
  service.survey.take_context_cost(index, before);
}

std::optional<std::string> diagnose(const Service& service, const Device& device) {
  const DeviceIndex index = device.info().index;
  if (device.is_lost() || service.survey.is_lost(index)) return "the driver says that it is lost";
  const Millis timeout = service.policy.settings.driver_timeout;
  if (std::max(device.busy_for(), service.survey.busy_for(index)) < timeout) return std::nullopt;
  return "a driver call has not returned in " + format_time(timeout);
}

}  // namespace

Task<> open_devices(Service& service) {
  for (auto& [index, device] : service.devices) {
    try {
      co_await within(*service.io, open_device(service, index), service.policy.settings.driver_timeout);
    } catch (const Error& error) {
      spdlog::warn("cannot open device {}; its first buffer will try again: {}", index, error.what());
    }
  }
}

DeviceSet examine_devices(Service& service) {
  DeviceSet failed;
  for (auto& [index, device] : service.devices) {
    const std::optional<std::string> fault = diagnose(service, device);
    if (fault == device.fault()) continue;
    device.set_fault(fault);
    if (fault) {
      failed.insert(index);
      spdlog::error("{}", device.failure().what());
    } else {
      spdlog::info("device {} is back in service", index);
    }
  }
  return failed;
}

}  // namespace gb
