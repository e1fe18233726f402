#include "daemon/device/pins.hpp"

#include <algorithm>

#include "kernels/opencl/import.hpp"

namespace gb {

// Wrapping it in a buffer and mapping that is how OpenCL is asked to pin memory.
Pins::Pinned::Pinned(const Pins& pins, WindowRef pinned)
    : window(std::move(pinned)),
      pins_(&pins),
      memory_(cl::import_host_memory(pins.context_->queue(), window->bytes())) {
  cl_int status = CL_SUCCESS;
  mapped_ = clEnqueueMapBuffer(pins.context_->queue(), memory_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               window->bytes().size(), 0, nullptr, nullptr, &status);
  cl::check(status, "clEnqueueMapBuffer");
  *pins.total_ += window->bytes().size();
}

Pins::Pinned::~Pinned() {
  clEnqueueUnmapMemObject(pins_->context_->queue(), memory_.get(), mapped_, 0, nullptr, nullptr);
  clFinish(pins_->context_->queue());
  *pins_->total_ -= window->bytes().size();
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
    pinned_.emplace_front(*this, window);
  } catch (const Error&) {
    return false;
  }
  return use(window);
}

void Pins::unpin(const Mapping* window) {
  pinned_.remove_if([&](const Pinned& each) { return each.window.get() == window; });
}

}  // namespace gb
