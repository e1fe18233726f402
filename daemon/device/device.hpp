// One managed device: its context, and the worker thread that makes every driver call for it. Long work
// is cut into chunks, so that others' calls get their turn in between.
#pragma once

#include <optional>

#include "daemon/async/worker.hpp"
#include "daemon/device/backing.hpp"
#include "daemon/device/pins.hpp"
#include "proto/model/error.hpp"

namespace gb {

class Device {
 public:
  // Called between chunks. It may throw to give up.
  using Check = std::function<void()>;
  using BackingPtr = std::unique_ptr<Backing>;

  Device(asio::io_context& io, Supervisor& supervisor, cl_device_id id, DeviceInfo info);

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  // What backs a buffer that others can attach; plain if they cannot.
  [[nodiscard]] Medium shared_medium() const { return shared_medium_; }
  // The size of the backing for a buffer of this size.
  static Bytes extent(Medium medium, Bytes size) {
    return medium == Medium::exported ? round_up(size, CudaMemory::granule) : size;
  }

  [[nodiscard]] bool is_open() const { return open_; }
  [[nodiscard]] bool is_open_for_ever() const { return idle_time_ == forever; }
  // The context closes after this long with no buffer, and opens again on demand.
  void set_idle_time(Millis time);
  Task<> open();
  void stop();

  // What its health is judged by.
  [[nodiscard]] bool is_lost() const { return lost_; }
  [[nodiscard]] Millis busy_for() const { return std::max(worker_.busy_for(), transfer_watcher_.busy_for()); }
  // While it has a fault, no new work is started.
  void set_fault(std::optional<std::string> fault) { fault_ = std::move(fault); }
  [[nodiscard]] const std::optional<std::string>& fault() const { return fault_; }
  [[nodiscard]] Error failure() const;

  // On the device, the memory is committed and zeroed.
  Task<BackingPtr> create(Medium medium, Bytes size, Check check);
  // The first `size` bytes in another medium, of which one is `spilled`.
  Task<BackingPtr> copy_to(Medium medium, const Backing& from, Bytes size, Check check);
  // Has the service manager keep the contents for the next daemon, if it can; and takes over such contents.
  Task<> deposit(Backing& backing);
  Task<BackingPtr> inherit(Medium medium, Bytes size, Supervisor::Heirloom heirloom);
  // `then` runs once the memory is back.
  void destroy(BackingPtr backing, std::function<void()> then = [] {});
  // Returns when everything that was handed to the worker before is done; at once if it may never be.
  Task<> drain();

  // `bytes` lie in `window`.
  Task<> transfer(const Backing& backing, Bytes offset, bool write, const WindowRef& window,
                  std::span<std::byte> bytes);
  // If it can. It may then stay pinned until it is forgotten.
  Task<> pin(const WindowRef& window);
  void forget(const WindowRef& window);
  [[nodiscard]] Bytes pinned_bytes() const { return pinned_bytes_; }
  Task<std::uint32_t> checksum(const Backing& backing, Bytes size, Check check);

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
        : kernels(id), pins(kernels.context(), max_pinned, pinned_bytes) {}
    void move(const Backing& from, const Backing& to, Bytes begin, Bytes end);

    cl::Kernels kernels;
    WindowRef staging;  // for spilling
    Pins pins;
  };

  Task<> run(std::function<void(Open&)> work);
  BackingPtr new_backing(Medium medium, Bytes size, bool is_inherited = false);
  // Destroys the backing if that fails.
  Task<BackingPtr> in_chunks(BackingPtr backing, Bytes size, Bytes chunk, Check check,
                             std::function<void(Open&, Backing&, Bytes, Bytes)> work);
  void arm_idle_timer();
  [[nodiscard]] Bytes chunk_bytes() const;
  [[nodiscard]] Bytes cost_of(const Backing& backing) const {
    return backing.medium == Medium::spilled ? 0 : info_.cost(backing.size);
  }

  asio::io_context* io_;
  Supervisor* supervisor_;
  cl_device_id id_;
  DeviceInfo info_;
  std::optional<cuda::Device> cuda_device_;
  Medium shared_medium_ = Medium::plain;
  bool open_ = false;
  bool stopped_ = false;
  std::atomic<bool> lost_ = false;
  std::optional<std::string> fault_;
  Bytes held_ = 0;
  Bytes inherited_ = 0;  // a part of that
  Bytes recent_peak_ = 0;
  Bytes recent_inherited_ = 0;
  std::size_t host_copies_going_ = 0;
  Millis idle_time_ = forever;
  asio::steady_timer idle_timer_;
  std::atomic<Bytes> pinned_bytes_ = 0;
  std::optional<Open> context_;  // the worker's
  Worker worker_;
  Worker transfer_watcher_;
  Worker host_cleaner_;  // giving a large copy back to the kernel takes as long as a transfer
};

}  // namespace gb
