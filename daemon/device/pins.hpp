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
  Pins(const cl::Context& context, std::size_t max_windows, std::atomic<Bytes>& total)
      : context_(&context), max_windows_(max_windows), total_(&total) {}

  // False if it has to stay pageable for now. The window must be idle: a driver copies it to the device
  // and back, which undoes whatever is written to it meanwhile.
  bool pin(const WindowRef& window);
  // Whether it is pinned. Asking counts as a use.
  bool use(const WindowRef& window);
  void unpin(const Mapping* window);

 private:
  class Pinned {
   public:
    Pinned(const Pins& pins, WindowRef pinned);
    Pinned(const Pinned&) = delete;
    Pinned& operator=(const Pinned&) = delete;
    ~Pinned();

    WindowRef window;
    std::chrono::steady_clock::time_point last_used;

   private:
    const Pins* pins_;
    cl::Memory memory_;
    void* mapped_ = nullptr;
  };

  const cl::Context* context_;
  std::size_t max_windows_;
  std::atomic<Bytes>* total_;
  std::list<Pinned> pinned_;  // the most recently used first
};

}  // namespace gb
