// The entry points of a fake libcuda.so.1: NVIDIA's driver, as far as memory goes, on the GPUs of
// tests/fakes/gpus.hpp. $FAKE_CUDA_FAILS_CALL=N has it fail the Nth of the calls that may.
#include "tests/cuda/fake_driver.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

namespace gb::cuda {
namespace {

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
#define MAY_FAIL if (strikes(__func__)) return out_of_memory

FAKE cuInit(unsigned) { return success; }
FAKE cuDriverGetVersion(int* version) { MAY_FAIL; return give(version, fake::machine_is("old-driver") ? 12040 : 13000); }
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
FAKE cuDeviceGetAttribute(int* value, int attribute, Device device) {
  constexpr int integrated = 18;
  if (attribute == integrated) return give(value, driver.gpus.at(device) == 0 && fake::machine_is("integrated"));
  if (attribute != multiprocessor_count && attribute != threads_per_multiprocessor) return invalid_value;
  return give(value, attribute == multiprocessor_count ? 132 : 2048);  // an H100's
}
FAKE cuDeviceTotalMem_v2(std::size_t* total, Device) { return give(total, fake::global_bytes); }
FAKE cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  wait_while_locked();
  return give(free, *total = fake::global_bytes);
}

FAKE cuDevicePrimaryCtxRetain(Context* context, Device device) {
  const std::scoped_lock lock(mutex);
  if (++driver.primaries.at(device).users == 1) fake::record_context("open", driver.gpus.at(device));
  publish_use();
  return give(context, &driver.primaries.at(device));
}
FAKE cuDevicePrimaryCtxRelease_v2(Device device) {
  const std::scoped_lock lock(mutex);
  if (--driver.primaries.at(device).users == 0) fake::record_context("close", driver.gpus.at(device));
  return publish_use();
}
FAKE cuDevicePrimaryCtxReset_v2(Device) { return success; }
FAKE cuDevicePrimaryCtxGetState(Device device, unsigned*, int* active) {
  return give(active, driver.primaries.at(device).users > 0);
}
FAKE cuCtxCreate_v2(Context* context, unsigned, Device device) {
  driver.created = {device};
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
FAKE cuCtxGetCurrent(Context* context) {
  if (process_state != ProcessState::running && fake::has_trouble(0, "questions-block")) wait_while_locked();
  return give(context, current);
}
FAKE cuCtxGetDevice(Device* device) {
  if (process_state == ProcessState::running) { MAY_FAIL; }  // the real one answers while it is checkpointed
  return current != nullptr ? give(device, current->device) : invalid_context;
}
FAKE cuCtxGetLimit(std::size_t* value, int limit) { MAY_FAIL; return give(value, current->limits.at(limit)); }
FAKE cuCtxSetLimit(int limit, std::size_t value) { MAY_FAIL; return give(&current->limits.at(limit), value); }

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

FAKE cuDeviceGetMemPool(Pool* pool, Device device) { MAY_FAIL; return give(pool, driver.current_pools.at(device)); }
FAKE cuDeviceSetMemPool(Device device, Pool pool) { return give(&driver.current_pools.at(device), pool); }
FAKE cuDeviceGetDefaultMemPool(Pool* pool, Device device) {
  MAY_FAIL;
  return give(pool, &driver.default_pools.at(device));
}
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
  return allocate_in_order(address, size, driver.current_pools.at(current->device), stream);
}
FAKE cuMemAllocAsync_ptsz(Address* address, std::size_t size, Stream stream) {
  return cuMemAllocAsync(address, size, per_thread(stream));
}
FAKE cuMemFreeAsync(Address address, Stream stream) { MAY_FAIL; return free_in_order(address, stream); }
FAKE cuMemFreeAsync_ptsz(Address address, Stream stream) { return free_in_order(address, per_thread(stream)); }

FAKE cuStreamGetCtx(Stream, Context* context) { MAY_FAIL; return give(context, current); }
FAKE cuStreamQuery(Stream) {
  if (process_state == ProcessState::checkpointed) std::abort();  // the real one crashes too
  return fake::machine_is("busy") ? not_ready : success;
}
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
  return is_pending(*event) || (event->is_of_context && fake::has_trouble(0, "long-kernel")) ? not_ready : success;
}
FAKE cuCtxRecordEvent(Context, Event event) { return give(event, OpaqueEvent{.is_of_context = true}); }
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
