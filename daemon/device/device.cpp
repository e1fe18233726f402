#include "daemon/device/device.hpp"

#include <sys/mman.h>
#include <zlib.h>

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

Device::Device(asio::io_context& io, Supervisor& supervisor, cl_device_id id, DeviceInfo info)
    : io_(&io), supervisor_(&supervisor), id_(id), info_(std::move(info)), idle_timer_(io) {
  const bool imports =
      cl::query_text(clGetDeviceInfo, id, CL_DEVICE_EXTENSIONS).find("cl_khr_external_memory_opaque_fd") !=
      std::string::npos;
  if (imports && info_.vendor_id == nvidia_vendor_id) cuda_device_ = CudaMemory::find_device(info_);
  if (cuda_device_) shared_medium_ = Medium::exported;
  if (info_.type == DeviceType::cpu) shared_medium_ = Medium::host_memory;
  info_.attachable = shared_medium_ != Medium::plain;
}

// A few milliseconds of work.
Bytes Device::chunk_bytes() const {
  return info_.type == DeviceType::cpu ? 16 * mib : gib;
}

Task<> Device::run(std::function<void(Open&)> work) {
  if (fault_) throw failure();
  std::exception_ptr thrown;
  bool has_context = false;
  co_await worker_.run([&] {
    try {
      work(context_ ? *context_ : context_.emplace(id_, max_pinned_windows(info_), pinned_bytes_));
    } catch (const Error&) {
      thrown = std::current_exception();
      cl_bool available = CL_TRUE;
      clGetDeviceInfo(id_, CL_DEVICE_AVAILABLE, sizeof available, &available, nullptr);
      lost_ = available == CL_FALSE;
    }
    has_context = context_.has_value();
  });
  open_ = has_context;
  if (thrown) std::rethrow_exception(thrown);
}

Error Device::failure() const {
  return {Cause::driver, "device " + std::to_string(info_.index) + " (" + info_.name +
                             ") is out of service: " + fault_.value_or("")};
}

Task<> Device::open() {
  co_await run([](Open&) {});
  arm_idle_timer();
}

Task<> Device::drain() {
  if (!fault_) co_await worker_.run([] {});
  if (host_copies_going_ != 0) co_await host_cleaner_.run([] {});
}

void Device::set_idle_time(Millis time) {
  if (std::exchange(idle_time_, time) != time) arm_idle_timer();
}

void Device::stop() {
  stopped_ = true;
  idle_timer_.cancel();
}

void Device::arm_idle_timer() {
  constexpr Millis year = Millis{365} * 24 * 3600 * 1000;
  idle_timer_.cancel();
  if (stopped_ || held_ != 0 || idle_time_ > year) return;
  idle_timer_.expires_after(std::chrono::milliseconds(idle_time_));
  idle_timer_.async_wait([this](const boost::system::error_code& cancelled) {
    if (!cancelled && held_ == 0 && std::exchange(open_, false)) worker_.post([this] { context_.reset(); });
  });
}

Task<Device::BackingPtr> Device::in_chunks(BackingPtr backing, Bytes size, Bytes chunk, Check check,
                                           std::function<void(Open&, Backing&, Bytes, Bytes)> work) {
  std::exception_ptr failure;
  try {
    for (Bytes begin = 0; begin < size; begin += chunk) {
      check();
      co_await run([&](Open& context) { work(context, *backing, begin, std::min(size, begin + chunk)); });
    }
    co_return backing;
  } catch (...) {
    failure = std::current_exception();
  }
  destroy(std::move(backing));
  co_await drain();
  std::rethrow_exception(failure);
}

Device::BackingPtr Device::new_backing(Medium medium, Bytes size, bool is_inherited) {
  auto backing = std::make_unique<Backing>();
  backing->medium = medium;
  backing->size = extent(medium, size);
  backing->is_inherited = is_inherited;
  held_ += cost_of(*backing);
  if (is_inherited) inherited_ += cost_of(*backing);
  recent_peak_ = std::max(recent_peak_, held_ - inherited_);
  return backing;
}

Task<Device::BackingPtr> Device::create(Medium medium, Bytes size, Check check) {
  BackingPtr backing = new_backing(medium, size);
  size = backing->size;
  if (medium == Medium::spilled) {
    // By default, Linux gives memory with a descriptor no huge pages, and so it is slower to fill.
    if (supervisor_->takes_deposits()) backing->descriptor = make_sealed_memory("gpubudget-spill", size);
    backing->mapping =
        backing->descriptor ? Mapping::shared(backing->descriptor, size) : Mapping::in_huge_pages(size);
    madvise(backing->mapping.bytes().data(), size, MADV_HUGEPAGE);
    co_return backing;
  }
  co_return co_await in_chunks(std::move(backing), size, chunk_bytes(), std::move(check),
                               [this](Open& context, Backing& made, Bytes begin, Bytes end) {
                                 if (begin == 0) made.allocate(context.kernels.context(), cuda_device_);
                                 made.commit(context.kernels, begin, end);
                               });
}

Task<> Device::deposit(Backing& backing) {
  if (backing.descriptor && supervisor_->takes_deposits())
    co_await worker_.run([&] { backing.deposit = supervisor_->deposit(backing.descriptor); });
  if (backing.medium == Medium::spilled) backing.descriptor = {};  // nobody attaches it there
}

Task<Device::BackingPtr> Device::inherit(Medium medium, Bytes size, Supervisor::Heirloom heirloom) {
  if (medium != Medium::spilled && medium != shared_medium_)
    throw Error(Cause::unsupported, "the device can no longer share memory");
  BackingPtr backing = new_backing(medium, size, true);
  backing->deposit = std::move(heirloom.deposit);
  if (medium == Medium::spilled) {
    backing->mapping = Mapping::shared(heirloom.descriptor, size);
    co_return backing;
  }
  backing->descriptor = std::move(heirloom.descriptor);
  co_return co_await in_chunks(
      std::move(backing), size, size, [] {},
      [](Open& context, Backing& inherited, Bytes, Bytes) { inherited.import(context.kernels.context()); });
}

// Through a pinned window if there is one to be had: the driver's own staging uses a single core.
void Device::Open::move(const Backing& from, const Backing& to, Bytes begin, Bytes end) {
  const bool to_host = to.medium == Medium::spilled;
  const std::span<std::byte> host = (to_host ? to : from).mapping.bytes().subspan(begin, end - begin);
  if (!staging) staging = std::make_shared<Mapping>(Mapping::in_huge_pages(window_bytes));
  const cl::Context& context = kernels.context();
  cl_mem memory = (to_host ? from : to).memory.get();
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

Task<Device::BackingPtr> Device::copy_to(Medium medium, const Backing& from, Bytes size, Check check) {
  BackingPtr to = co_await create(medium, size, check);
  co_return co_await in_chunks(std::move(to), size, std::min(chunk_bytes(), window_bytes), std::move(check),
                               [&from](Open& context, Backing& copy, Bytes begin, Bytes end) {
                                 context.move(from, copy, begin, end);
                               });
}

void Device::destroy(BackingPtr backing, std::function<void()> then) {
  const bool on_host = backing->medium == Medium::spilled;
  if (on_host) ++host_copies_going_;
  auto conclude = [this, on_host, cost = cost_of(*backing), was_inherited = backing->is_inherited,
                   then = std::move(then)] {
    if (on_host) --host_copies_going_;
    held_ -= cost;
    if (was_inherited) inherited_ -= cost;
    arm_idle_timer();
    then();
  };
  (on_host ? host_cleaner_ : worker_)
      .post([backing = std::move(backing), conclude = std::move(conclude),
             busy = asio::make_work_guard(*io_)]() mutable {
        backing.reset();
        asio::post(busy.get_executor(), std::move(conclude));
      });
}

Task<> Device::transfer(const Backing& backing, Bytes offset, bool write, const WindowRef& window,
                        std::span<std::byte> bytes) {
  if (backing.medium == Medium::spilled) {
    const std::span<std::byte> stored = backing.mapping.bytes().subspan(offset, bytes.size());
    co_return co_await worker_.run(
        [&] { copy_in_parallel(write ? bytes : stored, (write ? stored : bytes).data()); });
  }
  // The worker goes on to start the next piece, so that the bus is never idle between two.
  cl::Event moved;
  co_await run([&](Open& open) {
    const cl::Context& context = open.kernels.context();
    if (open.pins.use(window)) {
      moved = context.start_transfer(backing.memory.get(), offset, write, bytes);
    } else if (write) {
      context.write(backing.memory.get(), offset, bytes);
    } else {
      context.read(backing.memory.get(), offset, bytes);
    }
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

Task<std::uint32_t> Device::checksum(const Backing& backing, Bytes size, Check check) {
  const bool on_host = backing.medium == Medium::spilled;
  const Bytes chunk = on_host ? 16 * mib : chunk_bytes();
  std::uint32_t crc = 0;
  for (Bytes begin = 0; begin < size; begin += chunk) {
    check();
    const Bytes end = std::min(size, begin + chunk);
    if (on_host) {
      const auto* bytes = reinterpret_cast<const Bytef*>(backing.mapping.bytes().data());
      co_await worker_.run(
          [&] { crc = static_cast<std::uint32_t>(crc32_z(crc, bytes + begin, end - begin)); });
    } else {
      co_await run(
          [&](Open& context) { crc = context.kernels.checksum(backing.memory.get(), begin, end, crc); });
    }
  }
  co_return crc;
}

}  // namespace gb
