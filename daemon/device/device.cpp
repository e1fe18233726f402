#include "daemon/device/device.hpp"

#include <sys/mman.h>
#include <zlib.h>

#include "kernels/nvidia/libraries.hpp"
#include "kernels/opencl/identity.hpp"
#include "proto/system/copy.hpp"

namespace gb {
namespace {

// Below this, pinning would cost more than it saves.
constexpr Bytes min_pinned_transfer = 4 * mib;

// About 1% of a GPU at most, which the default headroom covers.
std::size_t max_pinned_windows(const DeviceInfo& device) {
  return device.type == DeviceType::cpu
             ? 0
             : std::clamp<std::size_t>(device.global_bytes / 100 / window_bytes, 1, 4);
}

}  // namespace

Device::Device(asio::io_context& io, Supervisor& supervisor, DeviceDrivers drivers, DeviceInfo found)
    : io_(&io), supervisor_(&supervisor), drivers_(drivers), idle_timer_(io) {
  info = std::move(found);
  if (drivers.nvml != nullptr) is_shareable_ = nvml::is_shareable(drivers.nvml);
  if (drivers.opencl == nullptr) return;
  const bool imports = cl::query_text(clGetDeviceInfo, drivers.opencl, CL_DEVICE_EXTENSIONS)
                           .find("cl_khr_external_memory_opaque_fd") != std::string::npos;
  if (imports && info.vendor_id == nvidia_vendor_id) cuda_device_ = cuda::find_device(info.uuid);
  if (cuda_device_ && !cuda::has_attribute(*cuda_device_, cuda::exports_descriptors_attribute))
    cuda_device_.reset();
  if (cuda_device_) shared_medium = Medium::exported;
  if (info.type == DeviceType::cpu) shared_medium = Medium::host_memory;
  info.attachable = shared_medium != Medium::plain;
}

Error Device::no_buffers() const {
  return {Cause::unsupported, "buffers are unavailable on device " + std::to_string(info.index) + " (" +
                                  info.name + "): " + why_no_buffers(drivers_, is_shareable_)};
}

void Device::set_shareable(bool is_shareable) {
  if (std::exchange(is_shareable_, is_shareable) != is_shareable) close_when_idle();
}

// A few milliseconds of work.
Bytes Device::chunk_bytes() const {
  return info.type == DeviceType::cpu ? 16 * mib : gib;
}

Task<> Device::run(std::function<void(Open&)> work) {
  if (fault) throw failure();
  if (drivers_.opencl == nullptr) throw no_buffers();  // an earlier daemon, which had OpenCL, left one
  co_await worker_.run([&] {
    try {
      Open& open =
          context_ ? *context_ : context_.emplace(drivers_.opencl, max_pinned_windows(info), pinned_bytes_);
      open_ = true;
      work(open);
    } catch (const Error&) {
      cl_bool available = CL_TRUE;
      clGetDeviceInfo(drivers_.opencl, CL_DEVICE_AVAILABLE, sizeof available, &available, nullptr);
      lost_ = available == CL_FALSE;
      throw;
    }
  });
}

Task<> Device::open() {
  is_kept_open_ = true;
  if (drivers_.opencl != nullptr) co_return co_await run([](Open&) {});
  co_await worker_.run([this] {
    if (const std::optional<cuda::Device> ordinal = cuda::find_device(info.uuid))
      cuda_context_.emplace(*ordinal);
  });
}

Task<> Device::drain() {
  if (!fault) co_await worker_.run([] {});
  if (host_copies_going_ != 0) co_await host_cleaner_.run([] {});
}

void Device::set_idle_time(Millis time) {
  if (std::exchange(idle_time_, time) != time) close_when_idle();
}

void Device::stop() {
  stopped_ = true;
  idle_timer_.cancel();
}

void Device::close_when_idle() {
  constexpr Millis year = Millis{365} * 24 * 3600 * 1000;
  idle_timer_.cancel();
  is_kept_open_ = false;
  const Millis idle_time = takes_buffers() ? idle_time_ : 0;
  if (stopped_ || held_ != 0 || idle_time > year) return;
  idle_timer_.expires_after(std::chrono::milliseconds(idle_time));
  idle_timer_.async_wait([this](const boost::system::error_code& cancelled) {
    // A timer that has already expired cannot be cancelled.
    if (cancelled || held_ != 0 || is_kept_open_) return;
    worker_.post([this] {
      open_ = false;
      context_.reset();
      cuda_context_.reset();
    });
  });
}

Task<> Device::in_chunks(Bytes size, Bytes chunk, Check check,
                         std::function<void(Open&, Bytes, Bytes)> work) {
  for (Bytes begin = 0; begin < size; begin += chunk) {
    check();
    if (stopped_) throw Error(Cause::no_daemon, "the daemon is stopping");
    co_await run([&](Open& open) { work(open, begin, std::min(size, begin + chunk)); });
  }
}

std::unique_ptr<Backing> Device::new_backing(Medium medium, Bytes size, bool is_inherited) {
  auto backing = std::make_unique<Backing>();
  backing->medium = medium;
  backing->size = extent(medium, size);
  backing->is_inherited = is_inherited;
  held_ += cost_of(*backing);
  if (is_inherited) inherited_ += cost_of(*backing);
  recent_peak_ = std::max(recent_peak_, held_ - inherited_);
  return backing;
}

void Device::create(Medium medium, Bytes size, Storage* contents, Check check, Created done) {
  const auto storage = std::make_shared<StoragePtr>(new_backing(medium, size, false));
  spawn(*io_, fill(static_cast<Backing&>(**storage), size, static_cast<Backing*>(contents), std::move(check)),
        [this, storage, done = std::move(done)](const std::exception_ptr& error) {
          if (!error) return done(std::move(*storage), nullptr);
          destroy(std::move(*storage), [done, error] { done(nullptr, error); });
        });
}

Task<> Device::fill(Backing& backing, Bytes size, Backing* contents, Check check) {
  if (backing.medium == Medium::spilled) {
    // By default, Linux gives memory with a descriptor no huge pages, and so it is slower to fill.
    if (supervisor_->has_store()) backing.descriptor = make_sealed_memory("gpubudget-spill", size);
    backing.mapping =
        backing.descriptor ? Mapping::shared(backing.descriptor, size) : Mapping::in_huge_pages(size);
    madvise(backing.mapping.bytes().data(), size, MADV_HUGEPAGE);
  } else {
    if (!takes_buffers()) throw no_buffers();
    co_await in_chunks(backing.size, chunk_bytes(), check, [&](Open& open, Bytes begin, Bytes end) {
      if (begin == 0) backing.allocate(open.kernels.context(), cuda_device_);
      backing.commit(open.kernels, begin, end);
    });
  }
  const Fd descriptor_to_store = backing.medium == Medium::spilled ? std::move(backing.descriptor) : Fd();
  if (contents != nullptr) {
    co_await in_chunks(
        size, std::min(chunk_bytes(), window_bytes), check,
        [&](Open& open, Bytes begin, Bytes end) { open.move(*contents, backing, begin, end); });
  }
  const Fd& descriptor = descriptor_to_store ? descriptor_to_store : backing.descriptor;
  if (descriptor && supervisor_->has_store())
    co_await worker_.run([&] { backing.store_entry = supervisor_->store(descriptor); });
  if (backing.store_entry) backing.stored_as = *backing.store_entry;
}

StoragePtr Device::adopt(Medium medium, Bytes size, const std::string& stored_as) {
  auto [descriptor, entry] = supervisor_->take_stored(stored_as);
  if (!descriptor) return nullptr;
  std::unique_ptr<Backing> backing = new_backing(medium, size, true);
  backing->stored_as = stored_as;
  backing->store_entry = std::move(entry);
  backing->descriptor = std::move(descriptor);
  return backing;
}

// Through a pinned window if there is one to be had: the driver's own staging uses a single core.
void Device::Open::move(Backing& from, Backing& to, Bytes begin, Bytes end) {
  const bool to_host = to.medium == Medium::spilled;
  const std::span<std::byte> host = (to_host ? to : from).on_host().subspan(begin, end - begin);
  if (!staging) staging = std::make_shared<Mapping>(Mapping::in_huge_pages(window_bytes));
  const cl::Context& context = kernels.context();
  cl_mem memory = (to_host ? from : to).on_device(context);
  if (host.size() < min_pinned_transfer || !pins.pin(staging)) {
    return to_host ? context.read(memory, begin, host) : context.write(memory, begin, host);
  }
  // In halves, so that the bus carries one while the processors copy the other.
  const std::span<std::byte> near = staging->bytes().first(host.size());
  const std::array halves{near.first(near.size() / 2), near.subspan(near.size() / 2)};
  std::array<cl::Event, 2> moved;
  for (std::size_t i = 0; i < 2; ++i) {
    const std::size_t at = i * halves[0].size();
    if (!to_host) copy_in_parallel(host.subspan(at, halves.at(i).size()), halves.at(i).data());
    moved.at(i) = context.start_transfer(memory, begin + at, !to_host, halves.at(i));
  }
  for (std::size_t i = 0; i < 2; ++i) {
    cl::wait_for(moved.at(i));
    if (to_host) copy_in_parallel(halves.at(i), host.data() + i * halves[0].size());
  }
}

void Device::destroy(StoragePtr storage, std::function<void()> then) {
  std::unique_ptr<Backing> backing(static_cast<Backing*>(storage.release()));
  const bool on_host = backing->medium == Medium::spilled;
  if (on_host) ++host_copies_going_;
  auto conclude = [this, on_host, cost = cost_of(*backing), was_inherited = backing->is_inherited,
                   then = std::move(then)] {
    if (on_host) --host_copies_going_;
    held_ -= cost;
    if (was_inherited) inherited_ -= cost;
    close_when_idle();
    then();
  };
  (on_host ? host_cleaner_ : worker_)
      .post([backing = std::move(backing), conclude = std::move(conclude),
             busy = asio::make_work_guard(*io_)]() mutable {
        backing.reset();
        asio::post(busy.get_executor(), std::move(conclude));
      });
}

Task<> Device::transfer(Storage& storage, Bytes offset, bool write, const WindowRef& window,
                        std::span<std::byte> bytes) {
  auto& backing = static_cast<Backing&>(storage);
  if (backing.medium == Medium::spilled) {
    co_return co_await worker_.run([&] {
      const std::span<std::byte> stored = backing.on_host().subspan(offset, bytes.size());
      copy_in_parallel(write ? bytes : stored, (write ? stored : bytes).data());
    });
  }
  // The worker goes on to start the next piece, so that the bus is never idle between two.
  cl::Event moved;
  co_await run([&](Open& open) {
    const cl::Context& context = open.kernels.context();
    cl_mem memory = backing.on_device(context);
    if (!open.pins.use(window))
      return write ? context.write(memory, offset, bytes) : context.read(memory, offset, bytes);
    moved = context.start_transfer(memory, offset, write, bytes);
  });
  if (moved) co_await transfer_watcher_.run([&] { cl::wait_for(std::exchange(moved, {})); });
}

Task<> Device::pin(const WindowRef& window) {
  if (held_ != 0) co_await run([&](Open& open) { open.pins.pin(window); });
}

void Device::forget(const WindowRef& window) {
  worker_.post([this, window] {
    if (context_) context_->pins.unpin(window.get());
  });
}

Task<std::uint32_t> Device::checksum(Storage& storage, Bytes size, Check check) {
  auto& backing = static_cast<Backing&>(storage);
  const bool on_host = backing.medium == Medium::spilled;
  const Bytes chunk = on_host ? 16 * mib : chunk_bytes();
  std::uint32_t crc = 0;
  for (Bytes begin = 0; begin < size; begin += chunk) {
    check();
    const Bytes end = std::min(size, begin + chunk);
    if (on_host) {
      co_await worker_.run([&] {
        const auto* bytes = reinterpret_cast<const Bytef*>(backing.on_host().data());
        crc = static_cast<std::uint32_t>(crc32_z(crc, bytes + begin, end - begin));
      });
    } else {
      co_await run([&](Open& open) {
        crc = open.kernels.checksum(backing.on_device(open.kernels.context()), begin, end, crc);
      });
    }
  }
  co_return crc;
}

}  // namespace gb
