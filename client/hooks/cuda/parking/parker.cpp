#include "client/hooks/cuda/parking/parker.hpp"

#include <poll.h>

#include <cstdlib>

#include "client/hooks/core/budget_client.hpp"
#include "client/hooks/cuda/devices.hpp"
#include "client/hooks/cuda/parking/checkpoint.hpp"
#include "client/hooks/cuda/parking/gate.hpp"
#include "client/hooks/cuda/parking/lone_waking.hpp"
#include "client/session/background.hpp"
#include "proto/model/text.hpp"

namespace gb::hooks::cuda {
namespace {

constexpr int first_version_with_checkpoints = 12080;
constexpr int look_interval_ms = 500;
constexpr Millis retry_interval = 100;

class Parker {
 public:
  void add_device(const Api& api, Device ordinal, const DeviceInfo& device) {
    devices_.try_insert(ordinal, &device);
    const Api* none = nullptr;
    if (!api_.compare_exchange_strong(none, &api)) return;
    start_background_thread([this](const std::stop_token& /*never*/) { run(); }).detach();
  }

  void wait_to_wake() {
    // One thread speaks for all.
    for (std::unique_lock asking(asking_, std::defer_lock); is_gate_closed(); await_gate(retry_interval)) {
      if (asking || asking.try_lock()) ask_to_wake();
    }
  }

  // The driver takes itself apart during exit. It must be running for that, and we must not call it again.
  void stop() {
    BudgetClient::get().note_park_obstacle(ParkObstacle::exiting);
    for (;; wait_to_wake()) {
      const std::scoped_lock lock(driver_mutex_);
      is_exiting_ = !is_gate_closed();
      if (is_exiting_) return;
    }
  }

  std::optional<Device> only_device() {
    const auto devices = in_use_.lock();
    return devices->size() == 1 ? std::optional(devices->begin()->first) : std::nullopt;
  }

 private:
  void run() {
    for (Checkpoint checkpoint(*api_);; poll(nullptr, 0, look_interval_ms)) {
      try {
        if (checkpoint.step() == ParkStep::locked) carry_out({ParkStep::running}, checkpoint);
        if (is_question_stuck()) ask_to_wake();
        if (is_abandoned()) wake_alone(checkpoint);
        take_orders(checkpoint);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the daemon has gone
      }
    }
  }

  // Until the connection is lost, or its daemon has left the process waiting for too long.
  void take_orders(Checkpoint& checkpoint) {
    constexpr Millis longest_lock = 30'000;
    const std::unique_ptr<Channel> channel = session_->open_channel();
    (void)channel->ask(message::Subscribe{message::Topic::parking});
    for (ParkReport report{checkpoint.step()}; channel->is_ours();) {
      publish_idle_time(checkpoint);
      channel->tell(message::ReportParking{report});
      channel->send(message::NextEvent{});
      const Millis began = steady_millis();
      for (pollfd entry{.fd = channel->socket(), .events = POLLIN}; poll(&entry, 1, look_interval_ms) <= 0;) {
        const bool is_left_locked =
            checkpoint.step() == ParkStep::locked && steady_millis() - began > longest_lock;
        if (!channel->is_ours() || is_left_locked || is_abandoned()) return;
        publish_idle_time(checkpoint);
        if (is_question_stuck()) ask_to_wake();
      }
      if (!channel->is_ours()) return;
      report = carry_out(channel->receive<message::Event>()->park.value_or(ParkOrder{checkpoint.step()}),
                         checkpoint);
    }
  }

  ParkReport carry_out(const ParkOrder& order, Checkpoint& checkpoint) {
    const std::scoped_lock lock(driver_mutex_);
    std::optional<std::string> failure;
    if (order.step == ParkStep::running && checkpoint.step() != ParkStep::running) {
      checkpoint.resume();
      unanswered_since_ = forever;
      has_explained_ = has_warned_ = false;
    } else if (order.step == ParkStep::locked && checkpoint.step() == ParkStep::running && !is_exiting_) {
      context_bytes_ = order.context_bytes;
      note_devices_in_use();
      failure = checkpoint.lock(order, ordinals());
    } else if (order.step == ParkStep::parked && checkpoint.step() == ParkStep::locked) {
      failure = checkpoint.save();
    }
    if (checkpoint.step() == ParkStep::running) watch_.restart();
    return {checkpoint.step(), failure.value_or("")};
  }

  // The CUDA runtime asks about every device, and uses few.
  void note_devices_in_use() {
    const GatePass pass;
    in_use_.lock()->clear();
    devices_.for_each([&](Device ordinal, const DeviceInfo* device) {
      if (has_primary_context(*api_, ordinal) || session_->spent(device->index) != 0)
        in_use_.try_insert(ordinal, device);
    });
  }

  void publish_idle_time(const Checkpoint& checkpoint) {
    const std::scoped_lock lock(driver_mutex_);
    if (is_exiting_) return;
    const bool can_look =
        checkpoint.step() == ParkStep::running && session_->page().park_obstacle != ParkObstacle::broken;
    session_->page().idle_plus_one = (can_look ? watch_.look(*api_, ordinals()) : watch_.idle_time()) + 1;
  }

  void ask_to_wake() {
    const Millis began = steady_millis();
    try {
      const message::StateOfJob job = *session_->ask(message::Wake{}, {.waits_for_daemon = false});
      unanswered_since_ = forever;
      if (job.state != JobState::running && !job.reason.empty() && !has_explained_.exchange(true))
        tell("this job is parked, and waits to wake: " + printable(job.reason));
    } catch (const Error&) {
      unanswered_since_ = std::min(unanswered_since_.load(), began);
    }
  }

  [[nodiscard]] bool is_abandoned() const {
    return is_gate_closed() &&
           steady_millis() >= saturating_add(unanswered_since_, session_->outage().allowed());
  }

  void wake_alone(Checkpoint& checkpoint) {
    constexpr Bytes margin = 64 * mib;
    std::map<std::string, Bytes> needs;
    in_use_.for_each([&](Device /*ordinal*/, const DeviceInfo* device) {
      needs[device->uuid] = session_->spent(device->index) + context_bytes_ + margin;
    });
    std::string obstacle = "it wakes by itself once its GPU has room";
    try {
      if (const std::optional<Fd> turn = claim_room_alone(needs))
        return void(carry_out({ParkStep::running}, checkpoint));
    } catch (const Error& error) {
      obstacle = std::string("it cannot wake by itself: ") + error.what();
    }
    if (!std::exchange(has_warned_, true)) warn("this job is parked, and its daemon has gone", obstacle);
  }

  std::vector<Device> ordinals() {
    std::vector<Device> all;
    devices_.for_each([&](Device ordinal, const DeviceInfo* /*device*/) { all.push_back(ordinal); });
    return all;
  }

  ClientSession* session_ = &BudgetClient::get().session();
  std::atomic<const Api*> api_ = nullptr;
  SynchronizedMap<Device, const DeviceInfo*> devices_;
  SynchronizedMap<Device, const DeviceInfo*> in_use_;  // those of them, when it was last locked
  std::mutex driver_mutex_;                            // while the thread calls the driver
  bool is_exiting_ = false;
  WorkWatch watch_;
  Bytes context_bytes_ = 0;
  bool has_warned_ = false;

  std::mutex asking_;
  std::atomic<Millis> unanswered_since_ = forever;
  std::atomic<bool> has_explained_ = false;
};

constinit ForkLocal<Parker> parker;

ParkObstacle obstacle_on(const Api& api, const DeviceInfo& device) {
#if defined(__x86_64__)
  if (!has_gates()) return ParkObstacle::started_too_early;
#endif
  int version = 0;
  if (!has_gates() || api.cuDriverGetVersion(&version) != success || version < first_version_with_checkpoints)
    return ParkObstacle::old_driver;
  return device.name.find(" MIG ") != std::string::npos ? ParkObstacle::other_device : ParkObstacle::none;
}

}  // namespace

void enable_parking(const Api& api, Device ordinal, const DeviceInfo& device) {
  if (const ParkObstacle obstacle = obstacle_on(api, device); obstacle != ParkObstacle::none)
    return BudgetClient::get().note_park_obstacle(obstacle);
  const bool is_first = parker.peek() == nullptr;
  try {
    parker.get().add_device(api, ordinal, device);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): with no thread it is never parked
  }
  if (!is_first) return;
  (void)std::atexit([] {
    if (Parker* own = parker.peek()) own->stop();
  });
}

bool has_parker() {
  return parker.peek() != nullptr;
}

void wait_to_wake() {
  // A forked child has its parent's closed gate, and no GPU state to wait for.
  Parker* own = parker.peek();
  own != nullptr ? own->wait_to_wake() : open_gate();
}

std::optional<Device> only_parked_device() {
  Parker* own = is_gate_closed() ? parker.peek() : nullptr;
  return own != nullptr ? own->only_device() : std::nullopt;
}

}  // namespace gb::hooks::cuda
