#include <fmt/format.h>

#include <gpubudget/gpubudget.hpp>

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
  compare(
      fmt::format("a zeroed {}, made and freed: the daemon / directly", format_bytes(unit)),
      "at most 1x (GPU)", 41, [&] { return time_of([&] { (void)client.create(unit).value(); }); },
      [&] { return time_of([&] { fill_by_driver(context, context.allocate(unit).get(), unit); }); });
}

}  // namespace gb::bench
