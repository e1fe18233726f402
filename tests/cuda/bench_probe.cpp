// The CUDA program that tests/cuda/bench.py times. It says "ready" after its first allocation, and answers
// "pairs SIZE COUNT" with the nanoseconds that one allocation and its free took. With a stream after the
// count, they are stream-ordered.
#include <chrono>

#include "kernels/nvidia/cuda.hpp"
#include "tests/programs/script.hpp"

namespace cuda = gb::cuda;

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
extern "C" {
cuda::Status cuInit(unsigned flags);
cuda::Status cuDevicePrimaryCtxRetain(cuda::Context* context, cuda::Device device);
cuda::Status cuCtxSetCurrent(cuda::Context context);
cuda::Status cuMemAlloc_v2(cuda::Address* address, std::size_t size);
cuda::Status cuMemFree_v2(cuda::Address address);
cuda::Status cuMemAllocAsync(cuda::Address* address, std::size_t size, std::uintptr_t stream);
cuda::Status cuMemFreeAsync(cuda::Address address, std::uintptr_t stream);
}
// NOLINTEND(readability-identifier-naming)

namespace {

std::string time_pairs(gb::test::Arguments& arguments) {
  const std::size_t size = arguments.number();
  const std::uint64_t count = arguments.number();
  const std::uintptr_t stream = arguments.number();
  const auto start = std::chrono::steady_clock::now();
  for (std::uint64_t i = 0; i < count; ++i) {
    cuda::Address address = 0;
    const cuda::Status made =
        stream != 0 ? cuMemAllocAsync(&address, size, stream) : cuMemAlloc_v2(&address, size);
    if (made != cuda::success ||
        (stream != 0 ? cuMemFreeAsync(address, stream) : cuMemFree_v2(address)) != cuda::success)
      return "error: the driver refused";
  }
  const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
  return std::to_string(taken.count() / static_cast<double>(count));
}

}  // namespace

int main() {
  cuda::Context context = nullptr;
  // It stays, so that small allocations come from a slab that is already there: the driver's fastest case.
  cuda::Address first = 0;
  if (cuInit(0) != cuda::success || cuDevicePrimaryCtxRetain(&context, 0) != cuda::success ||
      cuCtxSetCurrent(context) != cuda::success || cuMemAlloc_v2(&first, 4096) != cuda::success) {
    return 1;
  }
  gb::test::answer("ready");
  return gb::test::obey({{"pairs", time_pairs}});
}
