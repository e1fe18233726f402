// The CUDA face: the functions that its hooks call for themselves, and the hooks. They sit on the driver,
// below every runtime and framework. One that is a template serves several forms of its function.
#pragma once

#include "client/hooks/entry.hpp"
#include "kernels/nvidia/cuda.hpp"
#include "proto/model/device.hpp"

namespace gb::hooks::cuda {

using namespace gb::cuda;  // NOLINT(google-build-using-namespace): the face's own vocabulary

#define GB_CUDA_CALLS(X)                                                      \
  X(cuArray3DCreate_v2, Array*, const Shape<std::size_t>*)                    \
  X(cuArrayDestroy, Array)                                                    \
  X(cuArrayGetMemoryRequirements, ArrayRequirements*, Array, Device)          \
  X(cuCtxGetCurrent, Context*)                                                \
  X(cuCtxGetDevice, Device*)                                                  \
  X(cuCtxPopCurrent_v2, Context*)                                             \
  X(cuCtxPushCurrent_v2, Context)                                             \
  X(cuDeviceGetGraphMemAttribute, Device, int, void*)                         \
  X(cuDeviceGetMemPool, Pool*, Device)                                        \
  X(cuDeviceGetName, char*, int, Device)                                      \
  X(cuDeviceGetPCIBusId, char*, int, Device)                                  \
  X(cuDeviceGetUuid, Uuid*, Device)                                           \
  X(cuDeviceGetUuid_v2, Uuid*, Device)                                        \
  X(cuDeviceGraphMemTrim, Device)                                             \
  X(cuDevicePrimaryCtxGetState, Device, unsigned*, int*)                      \
  X(cuDevicePrimaryCtxRelease_v2, Device)                                     \
  X(cuDevicePrimaryCtxRetain, Context*, Device)                               \
  X(cuGraphChildGraphNodeGetGraph, Node, Graph*)                              \
  X(cuGraphExecDestroy, Executable)                                           \
  X(cuGraphGetNodes, Graph, Node*, std::size_t*)                              \
  X(cuGraphMemAllocNodeGetParams, Node, AllocationNode*)                      \
  X(cuGraphMemFreeNodeGetParams, Node, Address*)                              \
  X(cuGraphNodeGetType, Node, int*)                                           \
  X(cuGraphUpload, Executable, Stream)                                        \
  X(cuLaunchHostFunc, Stream, void (*)(void*), void*)                         \
  X(cuMemFreeAsync, Address, Stream)                                          \
  X(cuMemFree_v2, Address)                                                    \
  X(cuMemPoolGetAttribute, Pool, int, void*)                                  \
  X(cuMemPoolTrimTo, Pool, std::size_t)                                       \
  X(cuMipmappedArrayCreate, Array*, const Shape<std::size_t>*, unsigned)      \
  X(cuMipmappedArrayDestroy, Array)                                           \
  X(cuMipmappedArrayGetMemoryRequirements, ArrayRequirements*, Array, Device) \
  X(cuStreamGetCtx, Stream, Context*)                                         \
  X(cuStreamIsCapturing, Stream, int*)                                        \
  X(cuStreamSynchronize, Stream)                                              \
  X(cuThreadExchangeStreamCaptureMode, int*)

// One that an older driver lacks fails when it is called.
struct Api {
#define GB_CUDA_MEMBER(name, ...) Status (*name)(__VA_ARGS__);  // NOLINT(bugprone-macro-parentheses)
  GB_CUDA_CALLS(GB_CUDA_MEMBER)
#undef GB_CUDA_MEMBER

  static constexpr std::string_view library = "libcuda.so";
  static constexpr std::string_view symbol_prefix = "cu";
  static const Api* of(void* handle);
  static std::span<const Route<Api>> routes();

  template <class R, class... A>
  static R missing(A... /*arguments*/) {
    return not_initialized;
  }
};

template <class... A>
using To = Next<Api, Status(A...)>;

// What the null stream means to the form of a function that the program called.
enum class Null : std::uint8_t { legacy, per_thread };

// The same stream, in a way that every form understands.
inline Stream spell_out(Stream stream, Null null) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's constant
  return stream == nullptr && null == Null::per_thread ? reinterpret_cast<Stream>(per_thread_stream) : stream;
}

// contexts.cpp
Status destroy_context(To<Context> next, Context context);
Status detach_context(To<Context> next, Context context);
Status destroy_green_context(To<void*> next, void* context);
Status release_primary_context(To<Device> next, Device device);
Status reset_primary_context(To<Device> next, Device device);

// memory.cpp
template <class Size>
Status total_memory(To<Size*, Device> next, Size* total, Device device);
template <class Size>
Status memory_info(To<Size*, Size*> next, Size* free, Size* total);
template <class Pointer, class Size>
Status allocate(To<Pointer*, Size> next, Pointer* address, Size size);
template <class Pointer, class Size>
Status allocate_pitched(To<Pointer*, Size*, Size, Size, unsigned> next, Pointer* address, Size* pitch,
                        Size width, Size height, unsigned element_bytes);
Status allocate_managed(To<Address*, std::size_t, unsigned> next, Address* address, std::size_t size,
                        unsigned flags);
template <class Pointer>
Status free_memory(To<Pointer> next, Pointer address);
template <Null Default>
Status free_in_order(To<Address, Stream> next, Address address, Stream stream);

// arrays.cpp
template <class Size>
Status create_flat_array(To<Array*, const FlatShape<Size>*> next, Array* array, const FlatShape<Size>* shape);
template <class Size>
Status create_array(To<Array*, const Shape<Size>*> next, Array* array, const Shape<Size>* shape);
Status create_mipmapped_array(To<Array*, const Shape<std::size_t>*, unsigned> next, Array* array,
                              const Shape<std::size_t>* shape, unsigned levels);
Status destroy_array(To<Array> next, Array array);

// virtual_memory.cpp
Status create_physical(To<Handle*, std::size_t, const MemoryProperties*, Flags> next, Handle* handle,
                       std::size_t size, const MemoryProperties* properties, Flags flags);
Status retain_physical(To<Handle*, void*> next, Handle* handle, void* address);
Status release_physical(To<Handle> next, Handle handle);
Status export_physical(To<void*, Handle, int, Flags> next, void* exported, Handle handle, int type,
                       Flags flags);
Status map(To<Address, std::size_t, std::size_t, Handle, Flags> next, Address address, std::size_t size,
           std::size_t offset, Handle handle, Flags flags);
Status unmap(To<Address, std::size_t> next, Address address, std::size_t size);
Status map_arrays(To<ArrayMapping*, unsigned, Stream> next, ArrayMapping* mappings, unsigned count,
                  Stream stream);
Status bind_handle(To<Handle, std::size_t, Handle, std::size_t, std::size_t, Flags> next, Handle multicast,
                   std::size_t at, Handle handle, std::size_t offset, std::size_t size, Flags flags);
Status bind_address(To<Handle, std::size_t, Address, std::size_t, Flags> next, Handle multicast,
                    std::size_t at, Address address, std::size_t size, Flags flags);
Status unbind(To<Handle, Device, std::size_t, std::size_t> next, Handle multicast, Device device,
              std::size_t at, std::size_t size);
void refund_closed_exports() noexcept;

// pools.cpp
Status create_pool(To<Pool*, const PoolProperties*> next, Pool* pool, const PoolProperties* properties);
Status get_device_pool(To<Pool*, Device> next, Pool* pool, Device device);
Status get_location_pool(To<Pool*, Location*, int> next, Pool* pool, Location* location, int type);
Status destroy_pool(To<Pool> next, Pool pool);
template <Null Default>
Status allocate_in_order(To<Address*, std::size_t, Stream> next, Address* address, std::size_t size,
                         Stream stream);
template <Null Default>
Status allocate_from_pool(To<Address*, std::size_t, Pool, Stream> next, Address* address, std::size_t size,
                          Pool pool, Stream stream);

// graphs.cpp
template <class... Options>
Status instantiate(To<Executable*, Graph, Options...> next, Executable* executable, Graph graph,
                   Options... options);
template <Null Default>
Status upload_or_launch(To<Executable, Stream> next, Executable executable, Stream stream);
Status destroy_executable(To<Executable> next, Executable executable);

// streams.cpp
Status destroy_stream(To<Stream> next, Stream stream);
void note_free(const Api& api, Stream stream) noexcept;
void wait_for_frees() noexcept;
void forget_streams() noexcept;

// reservoir.cpp
void refund_shrinkage() noexcept;
// Gives back whatever this process holds idle there.
void make_room(DeviceIndex device) noexcept;

// For each call at which the driver may give a pool's or the graphs' memory back.
template <class... A>
Status may_shrink(To<A...> next, A... arguments) {
  const Status status = next(arguments...);
  refund_shrinkage();
  return status;
}

}  // namespace gb::hooks::cuda
