// A program on the CUDA runtime. For each allocator it prints the MiB that it got before a refusal.
#include <cuda_runtime.h>

#include <cstdio>

template <class Allocate>
void fill(Allocate allocate) {
  constexpr int block_mib = 64;
  constexpr int no_limit_applies_mib = 8192;
  int got_mib = 0;
  cudaError_t status = cudaSuccess;
  for (void* block = nullptr; got_mib < no_limit_applies_mib; got_mib += block_mib) {
    if ((status = allocate(&block, std::size_t{block_mib} << 20)) != cudaSuccess) break;
  }
  std::printf("%d %s\n", got_mib, cudaGetErrorName(status));
}

int main() {
  fill([](void** block, std::size_t size) { return cudaMalloc(block, size); });
  cudaDeviceReset();
  fill([](void** block, std::size_t size) { return cudaMallocAsync(block, size, nullptr); });
}
