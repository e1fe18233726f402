#include "daemon/device/device.hpp"

#include <spdlog/spdlog.h>

namespace gb {

Device::Device(asio::io_context& io, cl_device_id id, DeviceInfo info)
    : io_(&io), id_(id), info_(std::move(info)), idle_timer_(io) {}

// A few milliseconds of work.
Bytes Device::chunk_bytes() const {
  return info_.type == DeviceType::cpu ? 16 * mib : gib;
}

Task<> Device::run(std::function<void(const cl::Kernels&)> work) {
  co_await run_on(worker_, [&] {
    if (!kernels_) kernels_.emplace(id_);
    work(*kernels_);
  });
  open_ = true;
}

Task<> Device::open() {
  co_await run([](const cl::Kernels&) {});
  arm_idle_timer();
}

Task<> Device::drain() {
  co_await run_on(worker_, [] {});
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
    if (cancelled || held_ != 0 || !std::exchange(open_, false)) return;
    spdlog::debug("closing an idle context: device={}", info_.index);
    asio::post(worker_, [this] { kernels_.reset(); });
  });
}

Task<std::unique_ptr<Backing>> Device::create(Bytes size, std::function<void()> check) {
  held_ += info_.cost(size);
  recent_peak_ = std::max(recent_peak_, held_);
  auto backing = std::make_unique<Backing>();
  std::exception_ptr failure;
  try {
    for (Bytes begin = 0; begin < size; begin += chunk_bytes()) {
      check();
      co_await run([&](const cl::Kernels& kernels) {
        if (begin == 0) backing->memory = kernels.context().allocate(size);
        kernels.fill(backing->memory.get(), begin, std::min(size, begin + chunk_bytes()), 0);
      });
    }
    co_return backing;
  } catch (...) {
    failure = std::current_exception();
  }
  destroy(std::move(backing), size, [] {});
  co_await drain();
  std::rethrow_exception(failure);
}

void Device::destroy(std::unique_ptr<Backing> backing, Bytes size, std::function<void()> then) {
  asio::post(worker_, [this, size, backing = std::move(backing), then = std::move(then),
                       busy = asio::make_work_guard(*io_)]() mutable {
    backing.reset();
    asio::post(*io_, [this, size, then = std::move(then)] {
      held_ -= info_.cost(size);
      arm_idle_timer();
      then();
    });
  });
}

Task<> Device::read(const Backing& backing, Bytes offset, std::span<std::byte> to) {
  co_await run([&](const cl::Kernels& kernels) { kernels.context().read(backing.memory.get(), offset, to); });
}

Task<> Device::write(const Backing& backing, Bytes offset, std::span<const std::byte> from) {
  co_await run(
      [&](const cl::Kernels& kernels) { kernels.context().write(backing.memory.get(), offset, from); });
}

Task<std::uint32_t> Device::checksum(const Backing& backing, Bytes size, std::function<void()> check) {
  std::uint32_t crc = 0;
  for (Bytes begin = 0; begin < size; begin += chunk_bytes()) {
    check();
    co_await run([&](const cl::Kernels& kernels) {
      crc = kernels.checksum(backing.memory.get(), begin, std::min(size, begin + chunk_bytes()), crc);
    });
  }
  co_return crc;
}

}  // namespace gb
