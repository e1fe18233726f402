// A program that attaches the daemon's buffers, and adds to their bytes with kernels of its own: in OpenCL,
// or through the CUDA driver.
#include <dlfcn.h>

#include <filesystem>
#include <gpubudget/gpubudget.hpp>

#include "kernels/nvidia/cuda.hpp"
#include "kernels/opencl/context.hpp"
#include "kernels/opencl/discovery.hpp"
#include "tests/programs/script.hpp"

namespace gb::test {
namespace {

constexpr const char* add_in_opencl = R"(
  kernel void add(global uchar* bytes, ulong size, uint amount) {
    if (get_global_id(0) < size) bytes[get_global_id(0)] += amount;
  })";

// One block for each byte.
constexpr const char* add_in_ptx = R"(
  .version 6.0
  .target sm_50
  .address_size 64
  .visible .entry add(.param .u64 bytes, .param .u32 amount) {
    .reg .u64 %at, %offset;
    .reg .u32 %value, %more, %block;
    ld.param.u64 %at, [bytes];
    ld.param.u32 %more, [amount];
    mov.u32 %block, %ctaid.x;
    cvt.u64.u32 %offset, %block;
    add.u64 %at, %at, %offset;
    ld.u8 %value, [%at];
    add.u32 %value, %value, %more;
    st.u8 [%at], %value;
    ret;
  })";

template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  const int status = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
  if (status != 0) throw std::runtime_error(name + (": " + std::to_string(status)));
}

void add_with_cuda(const gpubudget::Buffer& buffer, unsigned amount) {
  const gpubudget::Attachment attachment = buffer.attach().value();
  const std::size_t size = attachment.size();
  cuda::Context context = nullptr;
  call_cuda("cuInit", 0U);
  call_cuda("cuDevicePrimaryCtxRetain", &context, 0);
  call_cuda("cuCtxSetCurrent", context);

  cuda::Handle handle = 0;
  cuda::Address address = 0;
  const std::array<int, 3> read_and_write{cuda::on_device, 0, 3};
  call_cuda("cuMemImportFromShareableHandle", &handle, std::intptr_t{attachment.fd()},
            cuda::posix_descriptor);
  call_cuda("cuMemAddressReserve", &address, size, std::size_t{0}, cuda::Address{0}, cuda::Flags{0});
  call_cuda("cuMemMap", address, size, std::size_t{0}, handle, cuda::Flags{0});
  call_cuda("cuMemSetAccess", address, size, read_and_write.data(), std::size_t{1});

  void* module = nullptr;
  void* kernel = nullptr;
  std::array<void*, 2> parameters{&address, &amount};
  call_cuda("cuModuleLoadData", &module, add_in_ptx);
  call_cuda("cuModuleGetFunction", &kernel, module, "add");
  call_cuda("cuLaunchKernel", kernel, static_cast<unsigned>(buffer.size()), 1U, 1U, 1U, 1U, 1U, 0U,
            cuda::Stream{}, parameters.data(), static_cast<void**>(nullptr));
  call_cuda("cuCtxSynchronize");
  call_cuda("cuMemUnmap", address, size);
  call_cuda("cuMemRelease", handle);
}

int attacher() {
  const gpubudget::Client client;
  const cl::Context context(cl::discover().ids.at(client.devices().at(0).index));
  const cl::Kernel add = context.kernel(context.build(add_in_opencl), "add");
  cl::Memory memory;
  Bytes size = 0;
  return obey({
      {"attach",
       [&](Arguments& a) {
         const gpubudget::Buffer buffer = client.open(a.word());
         memory.reset(buffer.attach(context.queue()).value());
         size = buffer.size();
         return "ok";
       }},
      {"add",
       [&](Arguments& a) {
         context.run(add, size, memory.get(), size, static_cast<cl_uint>(a.number()));
         return "ok";
       }},
      {"last-byte",
       [&](Arguments&) {
         std::array<std::byte, 1> byte{};
         context.read(memory.get(), size - 1, byte);
         return std::to_string(static_cast<int>(byte[0]));
       }},
      {"detach",
       [&](Arguments&) {
         memory.reset();
         return "ok";
       }},
      {"descriptors",
       [](Arguments&) {
         return std::to_string(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
       }},
      {"cuda-add",
       [&](Arguments& a) {
         const gpubudget::Buffer buffer = client.open(a.word());
         add_with_cuda(buffer, static_cast<unsigned>(a.number()));
         return "ok";
       }},
  });
}

}  // namespace
}  // namespace gb::test

int main() try { return gb::test::attacher(); } catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
