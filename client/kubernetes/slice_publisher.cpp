#include "client/kubernetes/slice_publisher.hpp"

#include <nlohmann/json.hpp>

#include "client/session/session.hpp"
#include "proto/system/diagnostics.hpp"
#include "proto/wire/address.hpp"

namespace gb::kubernetes {
namespace {

constexpr Millis first_interval = 1000;
constexpr Millis max_interval = 300'000;

// A pool's generation must change with its devices. The time does, and needs nothing kept over a restart.
std::int64_t new_generation() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

}  // namespace

// A new session each time, since a daemon that has restarted may have other devices.
std::string SlicePublisher::offered_devices() try {
  ClientSession daemon(system_socket, message::Role::observer);
  std::string devices = slice_devices(daemon.welcome().devices, daemon.call(message::GetOffer{}));
  if (std::exchange(is_daemon_away_, false)) say("the daemon is back");
  return devices;
} catch (const std::exception& error) {
  if (!std::exchange(is_daemon_away_, true)) say(std::string("offering no device: ") + error.what());
  return slice_devices({}, {});
}

void SlicePublisher::apply() {
  if (node_.uid.empty()) {
    node_.needs_placeholders = needs_placeholders(api_->get("/version"));
    node_.uid = nlohmann::json::parse(api_->get("/api/v1/nodes/" + node_.name)).at("metadata").at("uid");
  }
  api_->apply("/apis/resource.k8s.io/v1/resourceslices/" + slice_name(node_.name),
              resource_slice(node_, devices_, generation_));
}

void SlicePublisher::poll() {
  const std::uint64_t registrations = registrations_;
  if (registrations == 0) return;
  const bool is_new_kubelet = std::exchange(registrations_seen_, registrations) != registrations;
  if (is_new_kubelet) node_.uid.clear();  // the Node may be new, or the cluster upgraded
  const std::string devices = offered_devices();
  const bool has_changed = std::exchange(devices_, devices) != devices;
  if (has_changed || is_new_kubelet) {
    generation_ = new_generation();
    interval_ = first_interval;
  } else if (steady_millis() < next_apply_) {
    return;
  }

  try {
    apply();
  } catch (const std::exception& error) {
    say(std::string("cannot publish the ResourceSlice: ") + error.what());
  }
  // Up to a tenth earlier, so that nodes which started together drift apart.
  next_apply_ = steady_millis() + interval_ - jitter_() % (interval_ / 10);
  interval_ = std::min(2 * interval_, max_interval);
}

}  // namespace gb::kubernetes
