#include "daemon/device/pins.hpp"

#include <algorithm>

#include "kernels/opencl/import.hpp"

namespace gb {

// Wrapping it in a buffer and mapping that is how OpenCL is asked to pin memory.
Pins::Pinned Pins::map(const WindowRef& window) const {
  const Bytes size = window->bytes().size();
  cl::Memory memory(cl::import_host_memory(queue_, window->bytes()));
  void* address = cl::create<void*>("clEnqueueMapBuffer", clEnqueueMapBuffer, queue_, memory.get(), CL_TRUE,
                                    CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, nullptr, nullptr);
  *total_ += size;
  const auto unmap = [this, size, raw = memory.get()](void* mapped) {
    clEnqueueUnmapMemObject(queue_, raw, mapped, 0, nullptr, nullptr);
    clFinish(queue_);
    *total_ -= size;
  };
  return {window, std::move(memory), {address, unmap}};
}

bool Pins::use(const WindowRef& window) {
  const auto found = std::ranges::find(pinned_, window, &Pinned::window);
  if (found == pinned_.end()) return false;
  found->last_used = std::chrono::steady_clock::now();
  pinned_.splice(pinned_.begin(), pinned_, found);
  return true;
}

bool Pins::pin(const WindowRef& window) {
  if (use(window)) return true;
  if (pinned_.size() == max_windows_) {
    // Pinning takes milliseconds, so busy windows must not take it from each other in turn.
    constexpr std::chrono::seconds tenure(1);
    if (pinned_.empty() || std::chrono::steady_clock::now() - pinned_.back().last_used < tenure) return false;
    pinned_.pop_back();
  }
  try {
    pinned_.push_front(map(window));
  } catch (const Error&) {
    return false;
  }
  return use(window);
}

void Pins::unpin(const Mapping* window) {
  pinned_.remove_if([&](const Pinned& each) { return each.window.get() == window; });
}

}  // namespace gb
