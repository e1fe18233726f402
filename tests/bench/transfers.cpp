#include <fmt/format.h>

#include <atomic>
#include <gpubudget/gpubudget.hpp>
#include <thread>

#include "client/session/session.hpp"
#include "kernels/opencl/discovery.hpp"
#include "kernels/opencl/import.hpp"
#include "kernels/opencl/kernels.hpp"
#include "proto/system/copy.hpp"
#include "tests/bench/bench.hpp"

namespace gb::bench {
namespace {

class Transfers {
 public:
  explicit Transfers(const cl::Discovery& found)
      : unit_(unit_for(found.devices[0])), kernels_(found.ids[0]) {}

  void attaching() const {
    const gpubudget::Buffer buffer = client_.create(8 * unit_, "attached").value();
    report(fmt::format("attaching {}", format_bytes(8 * unit_)), "under 5 ms",
           format_seconds(median_of(11, [&] {
             cl::Memory memory;
             return time_of([&] { memory.reset(buffer.attach(context_.queue()).value()); });
           })));
    const cl::Memory attached(buffer.attach(context_.queue()).value());
    const cl::Memory native = context_.allocate(8 * unit_);
    const auto fill = [&](const cl::Memory& memory) {
      return time_of([&] { kernels_.fill(memory.get(), 0, 8 * unit_, 1); });
    };
    compare(
        "a kernel: on an attached buffer / a native one", "at most 1.01x", 21, [&] { return fill(attached); },
        [&] { return fill(native); });
  }

  void moving() const {
    const gpubudget::Buffer buffer = client_.create(unit_).value();
    const cl::Memory native = context_.allocate(unit_);
    const auto pinned = cl::create<cl::Memory>("clCreateBuffer", clCreateBuffer, context_.get(),
                                               cl_mem_flags{CL_MEM_ALLOC_HOST_PTR}, unit_, nullptr);
    void* mapped = clEnqueueMapBuffer(context_.queue(), pinned.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                      unit_, 0, nullptr, nullptr, nullptr);
    const std::span pinned_bytes(static_cast<std::byte*>(mapped), unit_);
    std::vector<std::byte> ordinary(unit_, std::byte{1});
    const auto driver_writes = [&](std::span<std::byte> bytes) {
      return [&, bytes] { return time_of([&] { context_.write(native.get(), 0, bytes); }); };
    };
    const auto driver_reads = [&](std::span<std::byte> bytes) {
      return [&, bytes] { return time_of([&] { context_.read(native.get(), 0, bytes); }); };
    };
    const auto untouched = [](Bytes, void*, std::size_t) {};
    const std::string size = format_bytes(unit_);

    compare(
        "write " + size + " in place / from pinned memory", "at most 1.11x", 9,
        [&] { return time_of([&] { buffer.write_in_place(0, unit_, untouched); }); },
        driver_writes(pinned_bytes));
    compare(
        "read " + size + " in place / to pinned memory", "at most 1.11x", 9,
        [&] { return time_of([&] { buffer.read_in_place(0, unit_, untouched); }); },
        driver_reads(pinned_bytes));
    compare(
        "  the floor: the driver in pieces from a pinned memfd / at once", "none", 9,
        [&] { return write_in_pieces(native); }, driver_writes(pinned_bytes));
    compare(
        "write " + size + " of ordinary memory: us / the driver", "at most 0.67x", 9,
        [&] { return time_of([&] { buffer.write(0, ordinary.data(), unit_); }); }, driver_writes(ordinary));
    compare(
        "read " + size + " to ordinary memory: us / the driver", "at most 0.67x", 9,
        [&] { return time_of([&] { buffer.read(0, ordinary.data(), unit_); }); }, driver_reads(ordinary));

    for (const bool supervised : {false, true}) {
      const Daemon daemon({"--budget", std::to_string(unit_), "--spill", std::to_string(unit_)}, supervised);
      const gpubudget::Client client(daemon.socket());
      const gpubudget::Buffer spillable = client.create(unit_, "", GPUBUDGET_BUFFER_SPILLABLE).value();
      const auto spill = [&] { return time_of([&] { (void)client.declare(unit_).value(); }); };
      const auto restore = [&] { return time_of([&] { spillable.read(0, ordinary.data(), 1); }); };
      const std::string what = size + (supervised ? " as a service" : "");
      compare(
          "spill " + what + " / the driver's pageable read", "at most 0.67x", 9,
          [&] { return restore(), spill(); }, driver_reads(ordinary));
      compare(
          "restore " + what + " / the driver's pageable write", "at most 0.67x", 9,
          [&] { return spill(), restore(); }, driver_writes(ordinary));
    }
    for (const bool shared : {false, true}) {
      compare(
          fmt::format("  the floor: copying to new {} / the same read",
                      shared ? "shared memory" : "huge pages"),
          "none", 5, [&] { return fill_new_memory(shared, ordinary); }, driver_reads(ordinary));
    }
    clEnqueueUnmapMemObject(context_.queue(), pinned.get(), mapped, 0, nullptr, nullptr);
  }

  void reporting_meanwhile() const {
    std::atomic<bool> done = false;
    const std::jthread mover([&] {
      for (int round = 0; round < 3; ++round)
        client_.create(10 * unit_).value().write_in_place(0, 10 * unit_, [](Bytes, void*, std::size_t) {});
      done = true;
    });
    ClientSession observer(daemon_.socket(), message::Role::observer);
    std::vector<Seconds> times;
    do {
      times.push_back(time_of([&] { observer.call(message::Report{}); }));
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    } while (!done);
    report(fmt::format("a report while {} is zeroed and written: 99th percentile", format_bytes(10 * unit_)),
           "under 5 ms", format_seconds(percentile(times, 0.99)));
  }

 private:
  static Seconds fill_new_memory(bool shared, std::span<const std::byte> from) {
    const Mapping to = shared ? Mapping::shared(make_sealed_memory("floor", from.size()), from.size())
                              : Mapping::in_huge_pages(from.size());
    return time_of([&] { copy_in_parallel(from, to.bytes().data()); });
  }

  [[nodiscard]] Seconds write_in_pieces(const cl::Memory& to) const {
    const Mapping window = Mapping::shared(make_sealed_memory("window", 64 * mib), 64 * mib);
    const cl::Memory wrapped(cl::import_host_memory(context_.queue(), window.bytes()));
    void* mapped = clEnqueueMapBuffer(context_.queue(), wrapped.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                      64 * mib, 0, nullptr, nullptr, nullptr);
    const auto write_all = [&] {
      cl::Event last;
      for (Bytes at = 0; at < unit_; at += 16 * mib)
        last = context_.start_transfer(to.get(), at, true, window.bytes().subspan(at % (64 * mib), 16 * mib));
      cl::wait_for(last);
    };
    write_all();
    const Seconds time = time_of(write_all);
    clEnqueueUnmapMemObject(context_.queue(), wrapped.get(), mapped, 0, nullptr, nullptr);
    clFinish(context_.queue());
    return time;
  }

  Bytes unit_;
  cl::Kernels kernels_;
  const cl::Context& context_ = kernels_.context();
  Daemon daemon_{{"--budget", std::to_string(12 * unit_)}};
  gpubudget::Client client_{daemon_.socket()};
};

}  // namespace

void transfers() {
  const Transfers all(cl::discover());
  all.attaching();
  all.moving();
  all.reporting_meanwhile();
}

}  // namespace gb::bench
