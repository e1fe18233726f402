#include "proto/model/refusal.hpp"

#include <array>

namespace gb {
namespace {

// A newer daemon may send a value that this build has no word for.
template <class Enum, std::size_t Count>
const char* word_for(Enum value, const std::array<const char*, Count>& words) {
  const auto index = static_cast<std::size_t>(value);
  return index < Count ? words.at(index) : "unknown";
}

std::string why(const Refusal& refusal) {
  const std::string limit = describe_limit(refusal.limit, refusal.owner);
  switch (refusal.reason) {
    case Reason::never_fits:
      return "over " + limit + ", and it can never fit";
    case Reason::behind_queue:
      return "earlier requests are waiting for room in " + limit;
    case Reason::deadlock:
      return "deadlock: the room in " + limit + " is held by processes that are all waiting for more";
    case Reason::timed_out:
      return "timed out waiting for room in " + limit;
    case Reason::cancelled:
      return "cancelled while waiting for room in " + limit;
    default:
      return "over " + limit;
  }
}

// Rounded figures must not make a refusal look like a mistake.
std::string beside(Bytes bytes, Bytes other) {
  std::string rounded = format_bytes(bytes);
  if (bytes == other || rounded != format_bytes(other)) return rounded;
  return rounded + " (" + std::to_string(bytes) + " bytes)";
}

}  // namespace

const char* name_of(Reason reason) {
  return word_for(reason,
                  std::array{"no_room", "never_fits", "behind_queue", "deadlock", "timed_out", "cancelled"});
}

const char* name_of(Limit limit) {
  return word_for(limit, std::array{"device", "memory", "job", "user", "group", "max_reserve", "max_alloc"});
}

std::string describe_limit(Limit limit, const std::string& owner) {
  switch (limit) {
    case Limit::device:
      return "the device's budget";
    case Limit::memory:
      return "the device's memory (unmanaged use and contexts count)";
    case Limit::job:
    case Limit::user:
      return std::string("the limit of ") + name_of(limit) + " " + owner;
    case Limit::group:
      return "the shared limit of group " + owner;
    case Limit::max_reserve:
      return "what user " + owner + " may reserve (max_reserve)";
    case Limit::max_alloc:
      return "the device's single-buffer limit";
    default:
      return "a limit";
  }
}

std::string describe(const Refusal& refusal) {
  std::string text = refusal.reservation ? "cannot reserve " : "cannot allocate ";
  text +=
      beside(refusal.wanted_bytes, refusal.available_bytes) + " on device " + std::to_string(refusal.device);
  text += " (" + refusal.device_name + "): " + why(refusal);
  text += refusal.limit == Limit::device ? "\n  budget " : "\n  limit ";
  text += format_bytes(refusal.limit_bytes);
  text += ", available " + beside(refusal.available_bytes, refusal.wanted_bytes);
  for (const Share& share : refusal.holders) {
    text += &share == refusal.holders.data() ? "\n  held by " : ", ";
    text += share.name;
    if (share.pid != 0) text += " (pid " + std::to_string(share.pid) + ")";
    text += " " + format_bytes(share.bytes) + (share.reserved ? " reserved" : "");
  }
  if (refusal.others_bytes != 0) text += ", others " + format_bytes(refusal.others_bytes);
  if (refusal.spill == SpillState::off)
    text += "\n  spilling would make room, but it is off (gpubudgetd --spill)";
  if (refusal.spill == SpillState::full)
    text += "\n  spilling would make room, but the spill area is full (gpubudgetd --spill)";
  return text;
}

}  // namespace gb
