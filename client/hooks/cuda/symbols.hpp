// The driver's functions that have hooks: X(name, suffix, the CUDA version that brought that form, hook).
// The name and the suffix make the symbol, and cuGetProcAddress knows a form by the name and the version.
#pragma once

#include "client/hooks/cuda/api.hpp"

#define GB_CUDA_HOOKS(X)                                                         \
  X(cuGetProcAddress, , 11030, find_function<>)                                  \
  X(cuGetProcAddress, _v2, 12000, find_function<int*>)                           \
  X(cuDeviceTotalMem, , 2000, total_memory<unsigned>)                            \
  X(cuDeviceTotalMem, _v2, 3020, total_memory<std::size_t>)                      \
  X(cuMemGetInfo, , 2000, memory_info<unsigned>)                                 \
  X(cuMemGetInfo, _v2, 3020, memory_info<std::size_t>)                           \
  X(cuMemAlloc, , 2000, (allocate<unsigned, unsigned>))                          \
  X(cuMemAlloc, _v2, 3020, (allocate<Address, std::size_t>))                     \
  X(cuMemAllocPitch, , 2000, (allocate_pitched<unsigned, unsigned>))             \
  X(cuMemAllocPitch, _v2, 3020, (allocate_pitched<Address, std::size_t>))        \
  X(cuMemAllocManaged, , 6000, allocate_managed)                                 \
  X(cuMemFree, , 2000, free_memory<unsigned>)                                    \
  X(cuMemFree, _v2, 3020, free_memory<Address>)                                  \
  X(cuArrayCreate, , 2000, create_flat_array<unsigned>)                          \
  X(cuArrayCreate, _v2, 3020, create_flat_array<std::size_t>)                    \
  X(cuArray3DCreate, , 2000, create_array<unsigned>)                             \
  X(cuArray3DCreate, _v2, 3020, create_array<std::size_t>)                       \
  X(cuArrayDestroy, , 2000, destroy_array)                                       \
  X(cuMipmappedArrayCreate, , 5000, create_mipmapped_array)                      \
  X(cuMipmappedArrayDestroy, , 5000, destroy_array)                              \
  X(cuMemCreate, , 10020, create_physical)                                       \
  X(cuMemRelease, , 10020, release_physical)                                     \
  X(cuMemRetainAllocationHandle, , 11000, retain_physical)                       \
  X(cuMemExportToShareableHandle, , 10020, export_physical)                      \
  X(cuMemMap, , 10020, map)                                                      \
  X(cuMemUnmap, , 10020, unmap)                                                  \
  X(cuMemMapArrayAsync, , 11010, map_arrays)                                     \
  X(cuMemMapArrayAsync, _ptsz, 11010, map_arrays)                                \
  X(cuMulticastBindMem, , 12010, bind_handle)                                    \
  X(cuMulticastBindAddr, , 12010, bind_address)                                  \
  X(cuMulticastUnbind, , 12010, unbind)                                          \
  X(cuMemAllocAsync, , 11020, allocate_in_order<Null::legacy>)                   \
  X(cuMemAllocAsync, _ptsz, 11020, allocate_in_order<Null::per_thread>)          \
  X(cuMemAllocFromPoolAsync, , 11020, allocate_from_pool<Null::legacy>)          \
  X(cuMemAllocFromPoolAsync, _ptsz, 11020, allocate_from_pool<Null::per_thread>) \
  X(cuMemFreeAsync, , 11020, free_in_order<Null::legacy>)                        \
  X(cuMemFreeAsync, _ptsz, 11020, free_in_order<Null::per_thread>)               \
  X(cuMemPoolCreate, , 11020, create_pool)                                       \
  X(cuMemPoolDestroy, , 11020, destroy_pool)                                     \
  X(cuMemPoolTrimTo, , 11020, (may_shrink<Pool, std::size_t>))                   \
  X(cuDeviceGetDefaultMemPool, , 11020, get_device_pool)                         \
  X(cuDeviceGetMemPool, , 11020, get_device_pool)                                \
  X(cuMemGetDefaultMemPool, , 13000, get_location_pool)                          \
  X(cuMemGetMemPool, , 13000, get_location_pool)                                 \
  X(cuStreamSynchronize, , 2000, may_shrink<Stream>)                             \
  X(cuStreamSynchronize, _ptsz, 7000, may_shrink<Stream>)                        \
  X(cuStreamDestroy, , 2000, destroy_stream)                                     \
  X(cuStreamDestroy, _v2, 4000, destroy_stream)                                  \
  X(cuEventSynchronize, , 2000, may_shrink<void*>)                               \
  X(cuCtxSynchronize, , 2000, may_shrink<>)                                      \
  X(cuCtxSynchronize, _v2, 13000, may_shrink<Context>)                           \
  X(cuGraphInstantiate, , 10000, (instantiate<Node*, char*, std::size_t>))       \
  X(cuGraphInstantiate, _v2, 11000, (instantiate<Node*, char*, std::size_t>))    \
  X(cuGraphInstantiateWithFlags, , 11040, instantiate<Flags>)                    \
  X(cuGraphInstantiateWithParams, , 12000, instantiate<void*>)                   \
  X(cuGraphInstantiateWithParams, _ptsz, 12000, instantiate<void*>)              \
  X(cuGraphUpload, , 11010, upload_or_launch<Null::legacy>)                      \
  X(cuGraphUpload, _ptsz, 11010, upload_or_launch<Null::per_thread>)             \
  X(cuGraphLaunch, , 10000, upload_or_launch<Null::legacy>)                      \
  X(cuGraphLaunch, _ptsz, 10000, upload_or_launch<Null::per_thread>)             \
  X(cuGraphExecDestroy, , 10000, destroy_executable)                             \
  X(cuDeviceGraphMemTrim, , 11040, may_shrink<Device>)                           \
  X(cuCtxDestroy, , 2000, destroy_context)                                       \
  X(cuCtxDestroy, _v2, 4000, destroy_context)                                    \
  X(cuCtxDetach, , 2000, detach_context)                                         \
  X(cuGreenCtxDestroy, , 12040, destroy_green_context)                           \
  X(cuDevicePrimaryCtxRelease, , 7000, release_primary_context)                  \
  X(cuDevicePrimaryCtxRelease, _v2, 11000, release_primary_context)              \
  X(cuDevicePrimaryCtxReset, , 7000, reset_primary_context)                      \
  X(cuDevicePrimaryCtxReset, _v2, 11000, reset_primary_context)

namespace gb::hooks::cuda {

// routes.cpp. The second form also says why a function was not found.
template <class... Why>
Status find_function(To<const char*, void**, int, Flags, Why...> next, const char* name, void** function,
                     int version, Flags flags, Why... why);

}  // namespace gb::hooks::cuda
