// One managed device: its context, and the worker thread that makes every driver call for it. Long work
// is cut into chunks, so that others' calls get their turn in between.
#pragma once

#include <map>
#include <optional>

#include "daemon/async/worker.hpp"
#include "daemon/device/backing.hpp"
#include "daemon/device/pins.hpp"
#include "kernels/hardware.hpp"

namespace gb {

class Device final : public DeviceMemory {
 public:
  Device(asio::io_context& io, Supervisor& supervisor, DeviceDrivers drivers, DeviceInfo found);

  void create(Medium medium, Bytes size, Storage* contents, Check check, Created done) override;
  StoragePtr adopt(Medium medium, Bytes size, const std::string& stored_as) override;
  void destroy(StoragePtr storage, std::function<void()> then) override;

  [[nodiscard]] const DeviceDrivers& drivers() const { return drivers_; }
  // In NVIDIA's exclusive compute mode, a context of the daemon's would be the only one that the card allows.
  // While a device is not shareable, it takes no new buffer, and its context closes as soon as it is idle.
  void set_shareable(bool is_shareable);
  [[nodiscard]] bool is_shareable() const { return is_shareable_; }
  [[nodiscard]] bool takes_buffers() const { return drivers_.opencl != nullptr && is_shareable_; }
  [[nodiscard]] Error no_buffers() const;

  [[nodiscard]] bool is_open() const { return open_; }
  // The context closes after this long with no buffer, and opens again on demand.
  void set_idle_time(Millis time);
  // Opens a context as a program would, and keeps it at least until close_when_idle().
  Task<> open();
  void close_when_idle();
  void stop();

  // What its health is judged by.
  [[nodiscard]] bool is_lost() const { return lost_; }
  [[nodiscard]] Millis busy_for() const { return std::max(worker_.busy_for(), transfer_watcher_.busy_for()); }
  // Returns when everything that was handed to the worker before is done; at once if it may never be.
  Task<> drain();

  // `bytes` lie in `window`.
  Task<> transfer(Storage& storage, Bytes offset, bool write, const WindowRef& window,
                  std::span<std::byte> bytes);
  // If it can. It may then stay pinned until it is forgotten.
  Task<> pin(const WindowRef& window);
  void forget(const WindowRef& window);
  [[nodiscard]] Bytes pinned_bytes() const { return pinned_bytes_; }
  Task<std::uint32_t> checksum(Storage& storage, Bytes size, Check check);

  // The most that buffers took of the device since the last restart_peak().
  [[nodiscard]] Bytes recent_peak() const { return recent_peak_; }
  void restart_peak() {
    recent_peak_ = held_ - inherited_;
    recent_inherited_ = inherited_;
  }
  // Likewise for those that an earlier daemon made, which the driver puts down to no process.
  [[nodiscard]] Bytes recent_inherited() const { return recent_inherited_; }

 private:
  // What the worker has while the context is open.
  struct Open {
    Open(cl_device_id id, std::size_t max_pinned, std::atomic<Bytes>& pinned_bytes)
        : kernels(id), pins(kernels.context().queue(), max_pinned, pinned_bytes) {}
    void move(Backing& from, Backing& to, Bytes begin, Bytes end);

    cl::Kernels kernels;
    WindowRef staging;  // for spilling
    Pins pins;
  };

  Task<> run(std::function<void(Open&)> work);
  std::unique_ptr<Backing> new_backing(Medium medium, Bytes size, bool is_inherited);
  Task<> fill(Backing& backing, Bytes size, Backing* contents, Check check);
  Task<> in_chunks(Bytes size, Bytes chunk, Check check,
                   std::function<void(Open&, Bytes begin, Bytes end)> work);
  [[nodiscard]] Bytes chunk_bytes() const;
  [[nodiscard]] Bytes cost_of(const Backing& backing) const {
    return backing.medium == Medium::spilled ? 0 : info.cost(backing.size);
  }

  asio::io_context* io_;
  Supervisor* supervisor_;
  DeviceDrivers drivers_;
  std::optional<cuda::Device> cuda_device_;
  bool stopped_ = false;
  bool is_kept_open_ = false;
  bool is_shareable_ = true;
  std::atomic<bool> open_ = false;
  std::atomic<bool> lost_ = false;
  Bytes held_ = 0;
  Bytes inherited_ = 0;  // a part of that
  Bytes recent_peak_ = 0;
  Bytes recent_inherited_ = 0;
  std::size_t host_copies_going_ = 0;
  Millis idle_time_ = forever;
  asio::steady_timer idle_timer_;
  std::atomic<Bytes> pinned_bytes_ = 0;
  std::optional<Open> context_;              // the worker's
  std::optional<CudaContext> cuda_context_;  // likewise
  Worker worker_;
  Worker transfer_watcher_;
  Worker host_cleaner_;  // giving a large copy back to the kernel takes as long as a transfer
};

using Devices = std::map<DeviceIndex, Device>;

inline Devices make_devices(asio::io_context& io, Supervisor& supervisor, const Hardware& hardware,
                            std::span<const DeviceInfo> managed) {
  Devices devices;
  for (const DeviceInfo& info : managed)
    devices.try_emplace(info.index, io, supervisor, hardware.drivers[info.index], info);
  return devices;
}

inline DeviceTable table_of(Devices& devices) {
  DeviceTable table;
  for (auto& [index, device] : devices) table[index] = &device;
  return table;
}

}  // namespace gb
