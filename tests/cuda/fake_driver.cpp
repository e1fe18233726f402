// NVIDIA's driver, as far as memory goes, on the GPUs of tests/fakes/gpus.hpp. It holds no bytes, and a
// stream does its work only when it, or an event on it, is waited for. It fails one size, and any that a GPU
// could not hold. As in the real one, a pool grows by 32 MiB at a time, and graphs are backed when they are
// uploaded. $FAKE_CUDA_FAILS_CALL=N has it fail the Nth of the calls that may.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include "kernels/nvidia/cuda.hpp"
#include "proto/model/quantity.hpp"
#include "tests/fakes/gpus.hpp"

namespace gb::cuda {

struct OpaqueContext {
  Device device = 0;
  int users = 0;
};
struct OpaqueArray {
  Bytes size;
};
struct OpaquePool {
  Bytes reserved = 0;
  Bytes used = 0;
  Bytes freeing = 0;  // by frees that their streams have not reached: it can be reused, but not trimmed
  Bytes threshold = 0;
};
struct OpaqueEvent {
  Stream stream = nullptr;
  std::uint64_t time = 0;
};
struct OpaqueStream {
  std::multimap<std::uint64_t, std::function<void()>> work;  // by the time at which it was queued
  OpaqueEvent waits_for;
};
struct OpaqueNode {
  int type;
  AllocationNode allocation;
};
struct OpaqueGraph {
  std::vector<OpaqueNode> nodes;
};
struct OpaqueGraphExec {
  Bytes size = 0;
};

namespace {

constexpr Status invalid_value = 1;
constexpr Status invalid_device = 101;
constexpr Status invalid_context = 201;
constexpr Status not_found = 500;
constexpr Status not_ready = 600;
constexpr Bytes failing_size = 66 * mib;
constexpr Bytes chunk_bytes = 32 * mib;

struct Allocation {
  Bytes size;
  Pool pool;
};

struct Driver {
  Driver() {
    const char* listed = secure_getenv("CUDA_VISIBLE_DEVICES");
    std::istringstream entries(listed != nullptr ? listed : "0,1");
    for (std::string entry; std::getline(entries, entry, ',');) {
      for (unsigned gpu = 0; gpu < fake::uuids.size(); ++gpu) {
        if (entry == std::to_string(gpu) || entry == std::string("GPU-") + fake::uuids.at(gpu))
          gpus.push_back(gpu);
      }
    }
  }

  std::vector<unsigned> gpus;  // by ordinal
  std::array<OpaqueContext, 2> primaries{{{0}, {1}}};
  OpaqueContext created;  // each new context has the last one's address
  std::array<OpaquePool, 2> default_pools;
  std::set<Pool> pools{&default_pools.at(0), &default_pools.at(1)};
  std::map<Address, Allocation> allocations;
  std::map<Address, Handle> mappings;
  std::map<std::pair<Context, pid_t>, OpaqueStream> default_streams;  // the legacy one has thread 0
  std::uint64_t clock = 0;
  std::size_t event_count = 0;
  Bytes graph_bytes = 0;
  Handle last_handle = 0;
};

std::recursive_mutex mutex;
Driver driver;
thread_local Context current = nullptr;
thread_local std::vector<Context> pushed_over;
thread_local Graph capture = nullptr;  // on the per-thread stream

bool strikes(const char* call) {
  static const char* const chosen = secure_getenv("FAKE_CUDA_FAILS_CALL");
  static std::atomic<int> count = 0;
  if (chosen == nullptr || std::to_string(++count) != chosen) return false;
  (void)std::fprintf(stderr, "the fake driver fails %s\n", call);
  return true;
}

Stream per_thread(Stream stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's constant
  return stream != nullptr ? stream : reinterpret_cast<Stream>(per_thread_stream);
}

Graph capture_on(Stream stream) {
  return stream == per_thread(nullptr) ? capture : nullptr;
}

// The stream that a handle means to this thread.
OpaqueStream& resolve(Stream stream) {
  const auto number = reinterpret_cast<std::uintptr_t>(stream);
  if (number > per_thread_stream) return *stream;
  return driver.default_streams[{current, number == per_thread_stream ? gettid() : 0}];
}

bool is_pending(const OpaqueEvent& event) {
  return event.stream != nullptr && !event.stream->work.empty() &&
         event.stream->work.begin()->first <= event.time;
}

// What follows a wait for an event is done as soon as that event is.
void enqueue(Stream stream, const std::function<void()>& work) {
  const std::scoped_lock lock(mutex);
  OpaqueStream& queue = resolve(stream);
  if (queue.waits_for.stream == nullptr) {
    queue.work.emplace(++driver.clock, work);
  } else if (is_pending(queue.waits_for)) {
    queue.waits_for.stream->work.emplace(queue.waits_for.time, work);
  } else {
    work();
  }
}

template <class T, class Value>
Status give(T* out, Value value) {
  *out = static_cast<T>(value);
  return success;
}

Status check(Bytes size) {
  if (size == 0) return invalid_value;
  return size == failing_size || size > fake::global_bytes ? out_of_memory : success;
}

// A freed address is given out again at once.
template <class Pointer>
Status allocate(Pointer* address, Bytes size, Pool pool = nullptr) {
  const std::scoped_lock lock(mutex);
  if (current == nullptr) return invalid_context;
  if (const Status status = check(size); status != success) return status;
  Address at = 0x1000;
  while (driver.allocations.contains(at)) at += 0x1000;
  driver.allocations[at] = {size, pool};
  if (pool != nullptr) {
    pool->used += size;
    pool->reserved = std::max(pool->reserved, round_up(pool->used, chunk_bytes));
  }
  return give(address, at);
}

Status release(Address address) {
  const std::scoped_lock lock(mutex);
  const auto found = driver.allocations.extract(address);
  if (found.empty()) return invalid_value;
  if (found.mapped().pool != nullptr) found.mapped().pool->used -= found.mapped().size;
  return success;
}

Status trim(Pool pool, Bytes keep) {
  const std::scoped_lock lock(mutex);
  pool->reserved =
      std::min(pool->reserved, round_up(std::max(pool->used + pool->freeing, keep), chunk_bytes));
  return success;
}

Status synchronize(const OpaqueEvent& event) {
  const std::scoped_lock lock(mutex);
  while (is_pending(event)) event.stream->work.extract(event.stream->work.begin()).mapped()();
  for (Pool pool : driver.pools) trim(pool, pool->threshold);
  return success;
}

Status synchronize(Stream stream) {
  const std::scoped_lock lock(mutex);
  return synchronize({&resolve(stream), driver.clock});
}

Status allocate_in_order(Address* address, Bytes size, Pool pool, Stream stream) {
  Graph graph = capture_on(stream);
  if (graph == nullptr) return allocate(address, size, pool);
  *address = gib + graph->nodes.size();
  graph->nodes.push_back(
      {allocation_node,
       {.pool = {.location = {on_device, current->device}}, .size = size, .address = *address}});
  return success;
}

Status free_in_order(Address address, Stream stream) {
  Graph graph = capture_on(stream);
  if (graph != nullptr) {
    graph->nodes.push_back({free_node, {.address = address}});
    return success;
  }
  const std::scoped_lock lock(mutex);
  const auto found = driver.allocations.find(address);
  if (found != driver.allocations.end() && found->second.pool != nullptr) {
    found->second.pool->freeing += found->second.size;
    enqueue(stream, [freed = found->second] { freed.pool->freeing -= freed.size; });
  }
  return release(address);
}

Status create_array(Array* array, const Array3dDescriptor<std::size_t>& shape, unsigned levels) {
  Bytes size = 0;
  for (unsigned level = 0; level < levels; ++level) {
    Bytes level_size = Bytes{4} * shape.channels;
    for (const Bytes extent : {shape.width, shape.height, shape.depth})
      level_size = saturating_mul(level_size, std::max<Bytes>(extent >> level, 1));
    size = saturating_add(size, level_size);
  }
  return size > fake::global_bytes ? invalid_value : give(array, new OpaqueArray{size});
}

Status upload(GraphExec executable) {
  return give(&driver.graph_bytes, std::max(driver.graph_bytes, round_up(executable->size, chunk_bytes)));
}

template <class T>
Status destroy(T* object) {
  delete object;
  return success;
}

// Version 99000 has a third form of cuMemAlloc, which the hooks cannot know.
Status look_up(const std::string& name, void** function, int version, Flags flags) {
  static const std::map<std::string, int> second_forms{{"cuGetProcAddress", 12000},
                                                       {"cuDevicePrimaryCtxRelease", 11000},
                                                       {"cuDevicePrimaryCtxReset", 11000},
                                                       {"cuCtxDestroy", 4000}};
  const auto listed = second_forms.find(name);
  std::vector<std::string> forms;
  if (version >= 99000) forms.push_back(name + "_v3");
  if ((flags & find_per_thread) != 0) forms.push_back(name + "_ptsz");
  if (version >= (listed != second_forms.end() ? listed->second : 3020)) forms.push_back(name + "_v2");
  forms.push_back(name);
  // Not the hooks' dlsym, which the real driver does not call either.
  static auto* const find = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34"));
  void* self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  *function = nullptr;
  for (const std::string& form : forms) {
    if (*function == nullptr) *function = find(self, form.c_str());
  }
  return *function != nullptr ? success : not_found;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
// clang-format off
#define FAKE extern "C" [[gnu::visibility("default")]] Status
#define MAY_FAIL if (strikes(__func__)) return out_of_memory

FAKE cuInit(unsigned) { return success; }
FAKE cuGetProcAddress(const char* name, void** function, int version, Flags flags) {
  return look_up(name, function, version, flags);
}
FAKE cuGetProcAddress_v2(const char* name, void** function, int version, Flags flags, int* why) {
  const bool found = look_up(name, function, version, flags) == success;
  return why != nullptr ? give(why, !found) : success;
}

FAKE cuDeviceGetUuid_v2(Uuid* uuid, Device device) {
  MAY_FAIL;
  if (device < 0 || device >= std::ssize(driver.gpus)) return invalid_device;
  uuid->fill(fake::uuid_byte(driver.gpus[device]));
  return success;
}
FAKE cuDeviceGetName(char* text, int size, Device) {
  MAY_FAIL;
  return std::snprintf(text, size, "Fake CUDA GPU") < size ? success : invalid_value;
}
FAKE cuDeviceTotalMem_v2(std::size_t* total, Device) { return give(total, fake::global_bytes); }
FAKE cuMemGetInfo_v2(std::size_t* free, std::size_t* total) { return give(free, *total = fake::global_bytes); }

FAKE cuDevicePrimaryCtxRetain(Context* context, Device device) {
  ++driver.primaries.at(device).users;
  return give(context, &driver.primaries.at(device));
}
FAKE cuDevicePrimaryCtxRelease_v2(Device device) {
  --driver.primaries.at(device).users;
  return success;
}
FAKE cuDevicePrimaryCtxReset_v2(Device) { return success; }
FAKE cuDevicePrimaryCtxGetState(Device device, unsigned*, int* active) {
  return give(active, driver.primaries.at(device).users > 0);
}
FAKE cuCtxCreate_v2(Context* context, unsigned, Device device) {
  driver.created.device = device;
  return give(context, current = &driver.created);
}
FAKE cuCtxDestroy_v2(Context) { return give(&current, nullptr); }
FAKE cuCtxDetach(Context) { return give(&current, nullptr); }
FAKE cuCtxSetCurrent(Context context) { return give(&current, context); }
FAKE cuCtxPushCurrent_v2(Context context) {
  pushed_over.push_back(std::exchange(current, context));
  return success;
}
FAKE cuCtxPopCurrent_v2(Context* context) {
  *context = std::exchange(current, pushed_over.back());
  pushed_over.pop_back();
  return success;
}
FAKE cuCtxGetCurrent(Context* context) { return give(context, current); }
FAKE cuCtxGetDevice(Device* device) {
  MAY_FAIL;
  return current != nullptr ? give(device, current->device) : invalid_context;
}

FAKE cuMemAlloc(unsigned* address, unsigned size) { return allocate(address, size); }
FAKE cuMemAlloc_v2(Address* address, std::size_t size) { MAY_FAIL; return allocate(address, size); }
FAKE cuMemAlloc_v3(std::size_t size, Address* address) { return allocate(address, size); }
FAKE cuMemAllocManaged(Address* address, std::size_t size, unsigned) { return allocate(address, size); }
FAKE cuMemAllocPitch_v2(Address* address, std::size_t* pitch, std::size_t width, std::size_t height, unsigned) {
  MAY_FAIL;
  *pitch = round_up(width, 1024);  // wider than the hooks expect
  return allocate(address, saturating_mul(*pitch, height));
}
FAKE cuMemFree_v2(Address address) { MAY_FAIL; return release(address); }

FAKE cuArrayCreate_v2(Array* array, const ArrayDescriptor<std::size_t>* shape) {
  MAY_FAIL;
  return create_array(array, {shape->width, shape->height, 0, shape->format, shape->channels, 0}, 1);
}
FAKE cuArray3DCreate_v2(Array* array, const Array3dDescriptor<std::size_t>* shape) {
  MAY_FAIL;
  return create_array(array, *shape, 1);
}
FAKE cuMipmappedArrayCreate(Array* array, const Array3dDescriptor<std::size_t>* shape, unsigned levels) {
  return create_array(array, *shape, levels);
}
// The mipmapped form is left out, as in an older driver.
FAKE cuArrayGetMemoryRequirements(ArrayRequirements* needs, Array array, Device) {
  MAY_FAIL;
  return give(&needs->size, array->size);
}
FAKE cuArrayDestroy(Array array) { MAY_FAIL; return destroy(array); }
FAKE cuMipmappedArrayDestroy(Array array) { return destroy(array); }

FAKE cuMemCreate(Handle* handle, std::size_t size, const MemoryProperties*, Flags) {
  MAY_FAIL;
  return check(size) != success ? check(size) : give(handle, ++driver.last_handle);
}
FAKE cuMemRelease(Handle) { MAY_FAIL; return success; }
FAKE cuMemAddressReserve(Address* address, std::size_t, std::size_t, Address, Flags) { return give(address, 64 * gib); }
FAKE cuMemMap(Address address, std::size_t, std::size_t, Handle handle, Flags) {
  return give(&driver.mappings[address], handle);
}
FAKE cuMemUnmap(Address address, std::size_t) { return driver.mappings.erase(address) != 0 ? success : invalid_value; }
FAKE cuMemRetainAllocationHandle(Handle* handle, void* address) {
  return give(handle, driver.mappings.at(reinterpret_cast<Address>(address)));
}
FAKE cuMemExportToShareableHandle(void* descriptor, Handle, int, Flags) {
  return give(static_cast<int*>(descriptor), memfd_create("exported", MFD_CLOEXEC));
}
FAKE cuMemMapArrayAsync(ArrayMapping*, unsigned, Stream) { return success; }
FAKE cuMulticastBindMem(Handle, std::size_t, Handle, std::size_t, std::size_t, Flags) { return success; }
FAKE cuMulticastUnbind(Handle, Device, std::size_t, std::size_t) { return success; }

FAKE cuDeviceGetMemPool(Pool* pool, Device device) {
  MAY_FAIL;
  return give(pool, &driver.default_pools.at(device));
}
FAKE cuDeviceGetDefaultMemPool(Pool* pool, Device device) { return cuDeviceGetMemPool(pool, device); }
FAKE cuMemPoolCreate(Pool* pool, const PoolProperties*) {
  MAY_FAIL;
  return give(pool, *driver.pools.insert(new OpaquePool).first);
}
FAKE cuMemPoolDestroy(Pool pool) { MAY_FAIL; return driver.pools.erase(pool) != 0 ? success : invalid_value; }
FAKE cuMemPoolTrimTo(Pool pool, std::size_t keep) { MAY_FAIL; return trim(pool, keep); }
FAKE cuMemPoolSetAttribute(Pool pool, int, void* value) { return give(&pool->threshold, *static_cast<Bytes*>(value)); }
FAKE cuMemPoolGetAttribute(Pool pool, int attribute, void* value) {
  MAY_FAIL;
  const std::scoped_lock lock(mutex);
  if (!driver.pools.contains(pool)) std::abort();
  return give(static_cast<Bytes*>(value), attribute == pool_reserved_bytes ? pool->reserved : pool->used);
}
FAKE cuMemAllocFromPoolAsync(Address* address, std::size_t size, Pool pool, Stream stream) {
  MAY_FAIL;
  return allocate_in_order(address, size, pool, stream);
}
FAKE cuMemAllocFromPoolAsync_ptsz(Address* address, std::size_t size, Pool pool, Stream stream) {
  return cuMemAllocFromPoolAsync(address, size, pool, per_thread(stream));
}
FAKE cuMemAllocAsync(Address* address, std::size_t size, Stream stream) {
  MAY_FAIL;
  return allocate_in_order(address, size, &driver.default_pools.at(current->device), stream);
}
FAKE cuMemAllocAsync_ptsz(Address* address, std::size_t size, Stream stream) {
  return cuMemAllocAsync(address, size, per_thread(stream));
}
FAKE cuMemFreeAsync(Address address, Stream stream) { MAY_FAIL; return free_in_order(address, stream); }
FAKE cuMemFreeAsync_ptsz(Address address, Stream stream) { return free_in_order(address, per_thread(stream)); }

FAKE cuStreamGetCtx(Stream, Context* context) { MAY_FAIL; return give(context, current); }
FAKE cuStreamSynchronize(Stream stream) { MAY_FAIL; return synchronize(stream); }
FAKE cuStreamSynchronize_ptsz(Stream stream) { return synchronize(per_thread(stream)); }
FAKE cuStreamCreate(Stream* stream, unsigned) { return give(stream, new OpaqueStream); }
FAKE cuStreamDestroy_v2(Stream stream) { return destroy(stream); }
FAKE cuStreamWaitEvent(Stream stream, Event event, unsigned) {
  const std::scoped_lock lock(mutex);
  return give(&resolve(stream).waits_for, *event);
}
FAKE cuLaunchHostFunc(Stream stream, void (*function)(void*), void* data) {
  MAY_FAIL;
  enqueue(stream, [=] { function(data); });
  return success;
}
FAKE cuEventCreate(Event* event, unsigned) {
  const std::scoped_lock lock(mutex);
  ++driver.event_count;
  return give(event, new OpaqueEvent);
}
FAKE cuEventDestroy_v2(Event event) {
  const std::scoped_lock lock(mutex);
  --driver.event_count;
  return destroy(event);
}
FAKE cuEventRecord(Event event, Stream stream) {
  const std::scoped_lock lock(mutex);
  return give(event, OpaqueEvent{&resolve(stream), driver.clock});
}
FAKE cuEventQuery(Event event) {
  const std::scoped_lock lock(mutex);
  return is_pending(*event) ? not_ready : success;
}
FAKE cuEventSynchronize(Event event) { return synchronize(*event); }
FAKE fakeCountEvents(std::size_t* count) { return give(count, driver.event_count); }  // only the fake has this
FAKE cuStreamBeginCapture_v2(Stream, int) { return give(&capture, new OpaqueGraph); }
FAKE cuStreamEndCapture(Stream, Graph* graph) { return give(graph, std::exchange(capture, nullptr)); }
FAKE cuStreamIsCapturing(Stream stream, int* state) { return give(state, capture_on(stream) != nullptr); }

FAKE cuGraphGetNodes(Graph graph, Node* nodes, std::size_t* count) {
  MAY_FAIL;
  if (nodes != nullptr) std::ranges::transform(graph->nodes, nodes, [](OpaqueNode& node) { return &node; });
  return give(count, graph->nodes.size());
}
FAKE cuGraphNodeGetType(Node node, int* type) { MAY_FAIL; return give(type, node->type); }
FAKE cuGraphMemAllocNodeGetParams(Node node, AllocationNode* allocation) {
  MAY_FAIL;
  return give(allocation, node->allocation);
}
FAKE cuGraphMemFreeNodeGetParams(Node node, Address* address) {
  MAY_FAIL;
  return give(address, node->allocation.address);
}
// It reuses nothing within a graph, and so can need more than the hooks expect.
FAKE cuGraphInstantiateWithFlags(GraphExec* executable, Graph graph, Flags flags) {
  MAY_FAIL;
  *executable = new OpaqueGraphExec;
  for (const OpaqueNode& node : graph->nodes) (*executable)->size += node.allocation.size;
  return flags != 0 ? upload(*executable) : success;
}
FAKE cuGraphUpload(GraphExec executable, Stream) { MAY_FAIL; return upload(executable); }
FAKE cuGraphLaunch(GraphExec executable, Stream) { MAY_FAIL; return upload(executable); }
FAKE cuGraphExecDestroy(GraphExec executable) { return destroy(executable); }
FAKE cuDeviceGetGraphMemAttribute(Device, int, void* value) {
  MAY_FAIL;
  return give(static_cast<Bytes*>(value), driver.graph_bytes);
}
FAKE cuDeviceGraphMemTrim(Device) { MAY_FAIL; return give(&driver.graph_bytes, 0); }
// clang-format on
// NOLINTEND(readability-identifier-naming)

}  // namespace gb::cuda
