// What `top` shows, as a function of what it has read, what the user has chosen and the screen's size.
// Nothing here knows ncurses, the daemon or the clock.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>

#include "client/cli/top/line.hpp"
#include "proto/model/device.hpp"
#include "proto/wire/gpubudget.pb.h"

namespace gb::cli {

struct Sample {
  Bytes used = 0;
  Bytes reserved = 0;
};
// The newest first, one for each interval, and empty where the daemon did not answer.
using History = std::deque<std::optional<Sample>>;

struct Readings {
  std::string socket;
  Millis interval = 0;
  Millis time_ms = 0;  // of the reports, since the Unix epoch
  pb::Snapshot snapshot;
  pb::RefusalLog refusals;
  std::map<DeviceIndex, History> history;
  std::string trouble;  // why the reports are old, if they are
};

// In the order of their columns.
enum class SortKey : std::uint8_t { command, job, pid, user, used, reserved, limit, peak };
inline constexpr std::array sort_key_names{"command", "job",      "pid",   "user",
                                           "used",    "reserved", "limit", "peak"};

struct Choices {
  SortKey sort_key = SortKey::used;
  bool reversed = false;  // otherwise sizes fall, and the rest rise
  std::size_t first_job = 0;
  std::size_t jobs_shown = 0;         // the last time; it is how far a page scrolls
  std::optional<DeviceIndex> device;  // the only one to show

  [[nodiscard]] bool shows(DeviceIndex index) const { return device.value_or(index) == index; }
};

struct Extent {
  std::size_t columns = 0;
  std::size_t rows = 0;
};

// These fill no more than `extent`, and take back choices that point at what is no longer there.
Lines compose_screen(const Readings& readings, Choices& choices, Extent extent);
Lines compose_devices(const Readings& readings, const Choices& choices, Extent extent);
Lines compose_lists(const Readings& readings, Choices& choices, Extent extent);

// "1.5G": format_bytes() for a narrow column.
std::string brief_bytes(Bytes bytes);

}  // namespace gb::cli
