// Host memory that the driver has pinned, so that transfers go at the speed of the bus. A pinned window
// takes its size of the device too, so only a few are at a time; the others work at pageable speed.
// For the device's worker only.
#pragma once

#include <atomic>
#include <chrono>
#include <list>

#include "kernels/opencl/context.hpp"
#include "proto/system/handles.hpp"

namespace gb {

constexpr Bytes window_bytes = 64 * mib;
using WindowRef = std::shared_ptr<const Mapping>;

class Pins {
 public:
  // `total` is kept at what they take of the device.
  Pins(cl_command_queue queue, std::size_t max_windows, std::atomic<Bytes>& total)
      : queue_(queue), max_windows_(max_windows), total_(&total) {}

  // False if it has to stay pageable for now. The window must be idle: a driver copies it to the device
  // and back, which undoes whatever is written to it meanwhile.
  bool pin(const WindowRef& window);
  // Whether it is pinned. Asking counts as a use.
  bool use(const WindowRef& window);
  void unpin(const Mapping* window);

 private:
  struct Pinned {
    WindowRef window;
    cl::Memory memory;
    std::shared_ptr<void> mapped;  // destroying it unpins the window
    std::chrono::steady_clock::time_point last_used;
  };

  [[nodiscard]] Pinned map(const WindowRef& window) const;

  cl_command_queue queue_;
  std::size_t max_windows_;
  std::atomic<Bytes>* total_;
  std::list<Pinned> pinned_;  // the most recently used first
};

}  // namespace gb
