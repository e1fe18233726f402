#include <fmt/format.h>
#include <sys/eventfd.h>

#include <gpubudget/gpubudget.hpp>
#include <thread>

#include "kernels/opencl/discovery.hpp"
#include "kernels/opencl/kernels.hpp"
#include "tests/bench/bench.hpp"

namespace gb::bench {
namespace {

void fill_by_driver(const cl::Context& context, cl_mem memory, Bytes size) {
  const cl_uint zero = 0;
  cl::check(clEnqueueFillBuffer(context.queue(), memory, &zero, sizeof zero, 0, size, 0, nullptr, nullptr),
            "clEnqueueFillBuffer");
  cl::check(clFinish(context.queue()), "clFinish");
}

// A thread that sleeps until it is given work, while its caller sleeps until that is done.
class Relay {
 public:
  void run(std::function<void()> work) {
    work_ = std::move(work);
    pass(given_, done_);
  }
  Relay() = default;
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() {
    work_ = nullptr;
    eventfd_write(given_.get(), 1);
  }

 private:
  static void await(const Fd& event) {
    eventfd_t count = 0;
    eventfd_read(event.get(), &count);
  }
  static void pass(const Fd& mine, const Fd& theirs) {
    eventfd_write(mine.get(), 1);
    await(theirs);
  }

  Fd given_{eventfd(0, EFD_CLOEXEC)};
  Fd done_{eventfd(0, EFD_CLOEXEC)};
  std::function<void()> work_;
  std::jthread thread_{[this] {
    for (await(given_); work_; pass(done_, given_)) work_();
  }};
};

}  // namespace

void buffers() {
  const cl::Discovery found = cl::discover();
  const Bytes unit = unit_for(found.devices[0]);
  const cl::Kernels kernels(found.ids[0]);
  const cl::Context& context = kernels.context();
  {
    const cl::Memory memory = context.allocate(4 * unit);
    compare(
        fmt::format("fill {}: our kernel / clEnqueueFillBuffer", format_bytes(4 * unit)),
        "at most 0.4x (GPU)", 21,
        [&] { return time_of([&] { kernels.fill(memory.get(), 0, 4 * unit, 0); }); },
        [&] { return time_of([&] { fill_by_driver(context, memory.get(), 4 * unit); }); });
  }
  const Daemon daemon({"--budget", std::to_string(12 * unit)});
  const gpubudget::Client client(daemon.socket());
  const auto directly = [&] {
    return time_of([&] { fill_by_driver(context, context.allocate(unit).get(), unit); });
  };
  compare(
      fmt::format("a zeroed {}, made and freed: the daemon / directly", format_bytes(unit)),
      "at most 1x (GPU)", 41, [&] { return time_of([&] { (void)client.create(unit).value(); }); }, directly);

  Relay loop;
  Relay worker;
  const auto relayed = [&] {
    cl::Memory memory;
    const auto make = [&] { kernels.fill((memory = context.allocate(unit)).get(), 0, unit, 0); };
    loop.run([&] { worker.run(make); });
    loop.run([&] { worker.run([&] { memory.reset(); }); });
  };
  compare(
      "  the floor: our driver calls, two sleeping threads away / the same", "none", 41,
      [&] { return time_of(relayed); }, directly);
}

}  // namespace gb::bench
