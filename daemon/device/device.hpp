// One managed device: its context, and the worker thread that makes every driver call for it. Long work
// is cut into chunks, so that others' calls get their turn in between.
#pragma once

#include <optional>

#include "daemon/async/asio.hpp"
#include "kernels/opencl/kernels.hpp"
#include "proto/model/device.hpp"

namespace gb {

// A buffer's memory on the device. It is made and destroyed on the worker.
struct Backing {
  cl::Memory memory;
};

class Device {
 public:
  Device(asio::io_context& io, cl_device_id id, DeviceInfo info);

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] bool is_open() const { return open_; }
  // The context closes after this long with no buffer, and opens again on demand.
  void set_idle_time(Millis time);
  Task<> open();
  void stop();

  // The memory is committed and zeroed. `check` is called between chunks, and may throw to give up.
  Task<std::unique_ptr<Backing>> create(Bytes size, std::function<void()> check);
  // `then` runs once the driver has the memory back.
  void destroy(std::unique_ptr<Backing> backing, Bytes size, std::function<void()> then);
  // Returns when everything that was handed to the worker before is done.
  Task<> drain();

  Task<> read(const Backing& backing, Bytes offset, std::span<std::byte> to);
  Task<> write(const Backing& backing, Bytes offset, std::span<const std::byte> from);
  Task<std::uint32_t> checksum(const Backing& backing, Bytes size, std::function<void()> check);

  // The most that buffers took of the device since the last restart_peak().
  [[nodiscard]] Bytes recent_peak() const { return recent_peak_; }
  void restart_peak() { recent_peak_ = held_; }

 private:
  Task<> run(std::function<void(const cl::Kernels&)> work);
  void arm_idle_timer();
  [[nodiscard]] Bytes chunk_bytes() const;

  asio::io_context* io_;
  cl_device_id id_;
  DeviceInfo info_;
  bool open_ = false;
  bool stopped_ = false;
  Bytes held_ = 0;
  Bytes recent_peak_ = 0;
  Millis idle_time_ = forever;
  asio::steady_timer idle_timer_;
  std::optional<cl::Kernels> kernels_;  // the worker's
  asio::thread_pool worker_{1};
};

}  // namespace gb
