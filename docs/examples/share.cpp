// One buffer, a producer and any number of consumers, each with its own context and kernels:
//   share consume 2 & share consume 3 & share produce
// Build with:  c++ -std=c++17 share.cpp $(pkg-config --cflags --libs gpubudget OpenCL) -o share
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <gpubudget/gpubudget.hpp>
#include <iostream>

namespace {

constexpr std::size_t count = 1U << 20U;
constexpr const char* source = R"(
  kernel void number(global uint* data) { data[get_global_id(0)] = get_global_id(0); }
  kernel void count_multiples(global const uint* data, uint of, global uint* found) {
    if (data[get_global_id(0)] % of == 0) atomic_inc(found);
  })";

cl::Context context_on(const gpubudget_device& wanted) {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (const cl::Device& device : devices) {
      if (device.getInfo<CL_DEVICE_NAME>() == wanted.name) return {device};
    }
  }
  throw std::runtime_error("the daemon's device is not visible here");
}

}  // namespace

int main(int argc, char** argv) try {
  const gpubudget::Client client;
  const gpubudget_device device = client.devices().at(0);
  const cl::Context context = context_on(device);
  cl::CommandQueue queue(context);
  const cl::Program program(context, source, true);

  if (argc == 2 && std::string(argv[1]) == "produce") {
    // Both buffers last until the job ends, so a crashed pipeline leaves nothing behind.
    const auto request = gpubudget::Request(count * sizeof(cl_uint)).on(device.index);
    const gpubudget::Buffer buffer = client.create(request, "numbers", GPUBUDGET_BUFFER_KEEP_FOR_JOB).value();
    const cl::Buffer data(buffer.attach(queue()).value());
    cl::KernelFunctor<cl::Buffer>(program, "number")({queue, cl::NDRange(count)}, data);
    // The hand-over: finish first, and only then let the others know.
    queue.finish();
    client.create(1, "numbers.ready", GPUBUDGET_BUFFER_KEEP_FOR_JOB).value();
  } else if (argc == 3 && std::string(argv[1]) == "consume") {
    const gpubudget::Buffer ready = client.open("numbers.ready", std::chrono::minutes(2));
    const cl::Buffer data(client.open("numbers").attach(queue()).value());
    cl_uint found = 0;
    const cl::Buffer result(context, CL_MEM_COPY_HOST_PTR, sizeof found, &found);
    cl::KernelFunctor<cl::Buffer, cl_uint, cl::Buffer>(program, "count_multiples")(
        {queue, cl::NDRange(count)}, data, std::stoi(argv[2]), result);
    queue.enqueueReadBuffer(result, CL_TRUE, 0, sizeof found, &found);
    std::cout << std::to_string(found) + " multiples of " + argv[2] + "\n";
  } else {
    throw std::runtime_error("usage: share produce | share consume N");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
