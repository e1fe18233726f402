// An OpenCL program that has never heard of gpubudget. A command answers "ok", a figure, or OpenCL's status.
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <CL/cl_icd.h>
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <thread>
#include <utility>

#include "tests/programs/script.hpp"

namespace {

using gb::test::Arguments;

std::string text_of(cl_int status) {
  return status == CL_SUCCESS ? "ok" : std::to_string(status);
}

std::vector<cl_device_id> devices_of(cl_device_type type) {
  std::array<cl_platform_id, 8> platforms{};
  cl_uint platform_count = 0;
  clGetPlatformIDs(platforms.size(), platforms.data(), &platform_count);
  std::vector<cl_device_id> all;
  for (cl_uint i = 0; i < platform_count; ++i) {
    std::array<cl_device_id, 8> devices{};
    cl_uint count = 0;
    if (clGetDeviceIDs(platforms.at(i), type, devices.size(), devices.data(), &count) == CL_SUCCESS) {
      all.insert(all.end(), devices.begin(), devices.begin() + count);
    }
  }
  return all;
}

template <class T>
T info(cl_device_id device, cl_device_info key) {
  T value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a handle
  clGetDeviceInfo(device, key, sizeof(T), static_cast<void*>(&value), nullptr);
  return value;
}

// SIZE COUNT [THREADS [WAY]]: creates and releases, and answers with the number of failures. The way
// "direct" goes around the loader and the hooks. "counted" does too, and adds the least that any limit takes:
// one shared word, and a callback to give back to it.
std::string cycle(cl_context context, Arguments& a) {
  const size_t size = a.number();
  const size_t count = a.number();
  std::vector<std::jthread> threads(a.number(1));
  const std::string way = a.word();
  const bool is_counted = way == "counted";
  const cl_icd_dispatch linked{.clCreateBuffer = clCreateBuffer, .clReleaseMemObject = clReleaseMemObject};
  const cl_icd_dispatch& api =
      way.empty() ? linked : **reinterpret_cast<const cl_icd_dispatch* const*>(context);
  alignas(64) static std::atomic<int> live = 0;
  std::atomic<int> failures = 0;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = 0; i < count; ++i) {
        if (is_counted) ++live;
        cl_mem memory = api.clCreateBuffer(context, 0, size, nullptr, nullptr);
        if (is_counted) api.clSetMemObjectDestructorCallback(memory, [](cl_mem, void*) { --live; }, nullptr);
        if (api.clReleaseMemObject(memory) != CL_SUCCESS) ++failures;
      }
    });
  }
  threads.clear();
  return std::to_string(failures);
}

class Guest {
 public:
  gb::test::Commands commands() {
    gb::test::Commands all = queries();
    all.merge(objects());
    all.merge(pointers());
    all.merge(workloads());
    return all;
  }

 private:
  // The first GPU, or else the first device.
  cl_context context() {
    if (context_ == nullptr) {
      const std::vector<cl_device_id> gpus = devices_of(CL_DEVICE_TYPE_GPU);
      use({gpus.empty() ? devices_of(CL_DEVICE_TYPE_ALL).at(0) : gpus[0]});
    }
    return context_;
  }
  cl_device_id device() { return context() != nullptr ? device_ : nullptr; }
  cl_command_queue queue() {
    return queue_ != nullptr ? queue_ : queue_ = clCreateCommandQueue(context(), device(), 0, nullptr);
  }

  void use(const std::vector<cl_device_id>& devices) {
    if (context_ != nullptr) clReleaseContext(context_);
    context_ = clCreateContext(nullptr, static_cast<cl_uint>(devices.size()), devices.data(), nullptr,
                               nullptr, nullptr);
    device_ = devices[0];
    queue_ = nullptr;
  }

  std::string keep(const std::function<cl_mem(cl_int*)>& create) {
    cl_int status = 1;
    if (cl_mem memory = create(&status)) objects_.push_back(memory);
    return text_of(status);
  }
  std::string buffer(size_t size, cl_mem_flags flags = CL_MEM_READ_WRITE, void* host = nullptr) {
    return keep([&](cl_int* status) { return clCreateBuffer(context(), flags, size, host, status); });
  }
  template <class Function>
  Function* extension(const char* name) {
    return reinterpret_cast<Function*>(
        clGetExtensionFunctionAddressForPlatform(info<cl_platform_id>(device(), CL_DEVICE_PLATFORM), name));
  }
  std::string keep_pointer(void* pointer) {
    if (pointer != nullptr) pointers_.push_back(pointer);
    return pointer != nullptr ? "ok" : "null";
  }
  void* take_pointer() {
    void* pointer = pointers_.at(pointers_.size() - 1);
    pointers_.pop_back();
    return pointer;
  }

  gb::test::Commands queries() {
    return {
        {"total",
         [&](Arguments&) { return std::to_string(info<cl_ulong>(device(), CL_DEVICE_GLOBAL_MEM_SIZE)); }},
        {"max-alloc",
         [&](Arguments&) { return std::to_string(info<cl_ulong>(device(), CL_DEVICE_MAX_MEM_ALLOC_SIZE)); }},
        {"free-amd",
         [&](Arguments&) { return std::to_string(info<std::array<size_t, 2>>(device(), 0x4039)[0]); }},
        {"devices", [&](Arguments&) { return std::to_string(devices_of(CL_DEVICE_TYPE_ALL).size()); }},
        // Positions among all devices.
        {"use",
         [&](Arguments& a) {
           std::vector<cl_device_id> chosen;
           for (std::string word = a.word(); !word.empty(); word = a.word())
             chosen.push_back(devices_of(CL_DEVICE_TYPE_ALL).at(std::stoul(word)));
           use(chosen);
           return "ok";
         }},
        {"use-type",
         [&](Arguments&) {
           cl_int status = 1;
           context_ = clCreateContextFromType(nullptr, CL_DEVICE_TYPE_ALL, nullptr, nullptr, &status);
           return text_of(status);
         }},
        // Every standard query's status and answer, but for those about memory and those that are handles.
        {"describe",
         [&](Arguments&) {
           std::string all;
           for (cl_device_info key = CL_DEVICE_TYPE; key <= CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED + 2;
                ++key) {
             if (key == CL_DEVICE_GLOBAL_MEM_SIZE || key == CL_DEVICE_MAX_MEM_ALLOC_SIZE ||
                 key == CL_DEVICE_PLATFORM || key == CL_DEVICE_MAX_CLOCK_FREQUENCY) {
               continue;
             }
             std::string value(8192, '\0');
             size_t size = 0;
             all += text_of(clGetDeviceInfo(device(), key, value.size(), value.data(), &size));
             all += ":" + std::to_string(size) + ":" + std::to_string(std::hash<std::string>()(value)) + " ";
           }
           return all;
         }},
    };
  }

  gb::test::Commands objects() {
    static constexpr cl_image_format rgba{CL_RGBA, CL_UNSIGNED_INT8};
    return {
        {"buffer",
         [&](Arguments& a) {
           const size_t size = a.number();
           return buffer(size, a.number(CL_MEM_READ_WRITE));
         }},
        {"dlsym-buffer",
         [&](Arguments& a) {
           auto* create = reinterpret_cast<decltype(&clCreateBuffer)>(
               dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clCreateBuffer"));
           return keep([&](cl_int* status) { return create(context(), 0, a.number(), nullptr, status); });
         }},
        // SIZE [PROPERTY]
        {"buffer-with",
         [&](Arguments& a) {
           const size_t size = a.number();
           const std::array<cl_mem_properties, 3> properties{a.number(), 7, 0};
           return keep([&](cl_int* status) {
             return clCreateBufferWithProperties(context(), properties.data(), 0, size, nullptr, status);
           });
         }},
        {"host-buffer",
         [&](Arguments& a) {
           std::vector<char>& host = host_.emplace_back(a.number());
           return buffer(host.size(), CL_MEM_USE_HOST_PTR, host.data());
         }},
        {"sub-buffer",
         [&](Arguments& a) {
           const cl_buffer_region region{0, a.number()};
           return keep([&](cl_int* status) {
             return clCreateSubBuffer(objects_.at(0), 0, CL_BUFFER_CREATE_TYPE_REGION, &region, status);
           });
         }},
        {"image",
         [&](Arguments& a) {
           const cl_image_desc shape{
               .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = a.number(), .image_height = a.number()};
           return keep(
               [&](cl_int* status) { return clCreateImage(context(), 0, &rgba, &shape, nullptr, status); });
         }},
        {"old-image",
         [&](Arguments& a) {
           const size_t side = a.number();
           return keep([&](cl_int* status) {
             return clCreateImage3D(context(), 0, &rgba, side, side, side, 0, 0, nullptr, status);
           });
         }},
        {"image-over-buffer",
         [&](Arguments& a) {
           cl_image_desc shape{.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = a.number()};
           shape.mem_object = objects_.at(0);
           return keep(
               [&](cl_int* status) { return clCreateImage(context(), 0, &rgba, &shape, nullptr, status); });
         }},
        {"pipe",
         [&](Arguments& a) {
           return keep([&](cl_int* status) {
             return clCreatePipe(context(), 0, 1024, static_cast<cl_uint>(a.number() / 1024), nullptr,
                                 status);
           });
         }},
        // The oldest.
        {"release",
         [&](Arguments&) {
           const cl_int status = clReleaseMemObject(objects_.at(0));
           objects_.erase(objects_.begin());
           return text_of(status);
         }},
    };
  }

  gb::test::Commands pointers() {
    using AllocIntel = void*(cl_context, cl_device_id, const cl_ulong*, size_t, cl_uint, cl_int*);
    return {
        {"svm",
         [&](Arguments& a) { return keep_pointer(clSVMAlloc(context(), CL_MEM_READ_WRITE, a.number(), 0)); }},
        {"buffer-over-svm",
         [&](Arguments& a) { return buffer(a.number(), CL_MEM_USE_HOST_PTR, pointers_.at(0)); }},
        {"svm-free",
         [&](Arguments&) {
           clSVMFree(context(), take_pointer());
           return "ok";
         }},
        {"svm-free-queued",
         [&](Arguments&) {
           void* pointer = take_pointer();
           const cl_int status =
               clEnqueueSVMFree(queue(), 1, &pointer, nullptr, nullptr, gate_ != nullptr ? 1 : 0,
                                gate_ != nullptr ? &gate_ : nullptr, nullptr);
           return text_of(status);
         }},
        {"usm",
         [&](Arguments& a) {
           return keep_pointer(extension<AllocIntel>("clDeviceMemAllocINTEL")(context(), device(), nullptr,
                                                                              a.number(), 0, nullptr));
         }},
        {"usm-free",
         [&](Arguments&) {
           return text_of(extension<cl_int(cl_context, void*)>("clMemFreeINTEL")(context(), take_pointer()));
         }},
        {"vendor-call",
         [&](Arguments& a) { return std::to_string(extension<size_t(size_t)>("clDoubleFAKE")(a.number())); }},
    };
  }

  gb::test::Commands workloads() {
    return {
        // Commands that are queued after "close-gate" wait until "open-gate".
        {"close-gate",
         [&](Arguments&) {
           gate_ = clCreateUserEvent(context(), nullptr);
           return "ok";
         }},
        {"open-gate",
         [&](Arguments&) {
           clSetUserEventStatus(std::exchange(gate_, nullptr), CL_COMPLETE);
           return text_of(clFinish(queue()));
         }},
        {"touch",
         [&](Arguments&) {
           for (cl_mem memory : objects_) {
             size_t size = 0;
             const char one = 1;
             clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof size, &size, nullptr);
             clEnqueueFillBuffer(queue(), memory, &one, 1, 0, size, gate_ != nullptr ? 1 : 0,
                                 gate_ != nullptr ? &gate_ : nullptr, nullptr);
           }
           return text_of(gate_ != nullptr ? clFlush(queue()) : clFinish(queue()));
         }},
        // Answers with how many it got, and the status that stopped it.
        {"leak",
         [&](Arguments& a) {
           const size_t size = a.number();
           std::string status;
           for (int count = 0; count < 100'000; ++count) {
             if (status = buffer(size); status != "ok") return std::to_string(count) + " " + status;
           }
           return status;
         }},
        {"cycle", [&](Arguments& a) { return cycle(context(), a); }},
    };
  }

  cl_context context_ = nullptr;
  cl_device_id device_ = nullptr;
  cl_command_queue queue_ = nullptr;
  cl_event gate_ = nullptr;
  std::vector<cl_mem> objects_;
  std::vector<void*> pointers_;
  std::vector<std::vector<char>> host_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] int guest_main() {
  Guest guest;
  return gb::test::obey(guest.commands());
}
