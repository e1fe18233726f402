#include "client/hooks/cuda/parking/checkpoint.hpp"

#include <poll.h>

#include "client/hooks/core/budget_client.hpp"
#include "client/hooks/cuda/captures.hpp"
#include "client/hooks/cuda/parking/fast_copies.hpp"
#include "client/hooks/cuda/parking/gate.hpp"
#include "client/hooks/preload/resolver.hpp"
#include "proto/system/host_memory.hpp"

namespace gb::hooks::cuda {
namespace {

constexpr Millis lock_time = 10'000;

std::string failure_of(const char* call, Status status) {
  return std::string("got error ") + std::to_string(status) + " from " + call;
}

std::optional<std::string> lack_of_host_memory(const ParkOrder& order) {
  const HostRoom room = host_room();
  for (const auto& [bytes, left, whose] : {std::tuple(order.host_bytes, room.machine, "the machine"),
                                           std::tuple(order.user_bytes, room.cgroup, "its cgroup")}) {
    // The program, and everybody else, go on using the host meanwhile.
    const Bytes needed = bytes + std::max(bytes / 16, 256 * mib);
    if (needed > left)
      return "needs " + format_bytes(needed) + " of host memory, and " + whose + " has " +
             format_bytes(left) + " left";
  }
  return std::nullopt;
}

}  // namespace

// With the gate closed and the GPU at rest, nothing that the driver waits for can be waiting for us.
std::optional<std::string> Checkpoint::quiesce(const ParkOrder& order, std::span<const Device> devices,
                                               Millis deadline) const {
  const std::string in_time = " in " + format_time(lock_time);
  while (true) {
    if (!close_gate(deadline)) return "did not return from the driver" + in_time;
    if (captures_under_way == 0) break;
    open_gate();
    if (steady_millis() >= deadline) return "did not finish capturing a graph" + in_time;
    constexpr int capture_time_ms = 20;
    poll(nullptr, 0, capture_time_ms);
  }
  if (const ParkObstacle obstacle = BudgetClient::get().session().page().park_obstacle;
      obstacle != ParkObstacle::none)
    return describe(obstacle);
  if (order.only_if_idle && take_calls().work) return "";
  if (!has_finished_work(*api_, devices, deadline)) return "did not finish its GPU work" + in_time;
  return std::nullopt;
}

std::optional<std::string> Checkpoint::lock(const ParkOrder& order, std::span<const Device> devices) {
  if (auto lack = lack_of_host_memory(order)) return lack;
  resolver()->rebind(false);  // a plugin may have come whose calls have no gates yet
  const GatePass pass(true);
  const Millis deadline = steady_millis() + lock_time;
  std::optional<std::string> failure = quiesce(order, devices, deadline);
  if (!failure) {
    LockArguments arguments{.timeout_ms =
                                static_cast<unsigned>(saturating_sub(deadline, steady_millis()) + 1000)};
    if (const Status status = api_->cuCheckpointProcessLock(getpid(), &arguments); status != success)
      failure = failure_of("cuCheckpointProcessLock", status);
  }
  failure ? open_gate() : void(step_ = ParkStep::locked);
  return failure;
}

std::optional<std::string> Checkpoint::save() {
  CheckpointArguments arguments{};
  Status status = success;
  int state = 0;
  {
    const GatePass pass(true);
    const FastCopies faster;
    status = api_->cuCheckpointProcessCheckpoint(getpid(), &arguments);
    if (status != success) api_->cuCheckpointProcessGetState(getpid(), &state);
  }
  if (status == success) {
    step_ = ParkStep::parked;
    admit_questions();
    return std::nullopt;
  }
  state == process_locked ? resume() : give_up("cuCheckpointProcessCheckpoint", status);
  return failure_of("cuCheckpointProcessCheckpoint", status);
}

void Checkpoint::resume() {
  if (step_ == ParkStep::running) return;
  hold_questions();
  const GatePass pass(true);
  CheckpointArguments arguments{};
  if (step_ == ParkStep::parked) {
    const FastCopies faster;
    if (const Status status = api_->cuCheckpointProcessRestore(getpid(), &arguments); status != success)
      return give_up("cuCheckpointProcessRestore", status);
  }
  if (const Status status = api_->cuCheckpointProcessUnlock(getpid(), &arguments); status != success)
    return give_up("cuCheckpointProcessUnlock", status);
  step_ = ParkStep::running;
  open_gate();
}

// The driver would block the program's calls for ever. An error at least lets it end, and say so.
void Checkpoint::give_up(const char* call, Status status) {
  step_ = ParkStep::running;
  BudgetClient::get().session().page().park_obstacle = ParkObstacle::broken;
  warn("this program " + failure_of(call, status), "its GPU state is lost, and its CUDA calls will fail");
  break_gate();
}

}  // namespace gb::hooks::cuda
