// The types of NVIDIA's driver that the hooks need, declared here so that building needs no toolkit.
// tests/cuda/declarations.cpp compares them with the real headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gb::cuda {

using Status = int;
constexpr Status success = 0;
constexpr Status out_of_memory = 2;
constexpr Status not_initialized = 3;

using Device = int;  // an ordinal, which depends on CUDA_VISIBLE_DEVICES
using Address = unsigned long long;
using Handle = unsigned long long;  // of physical memory, or of a multicast object
using Flags = unsigned long long;
using Uuid = std::array<unsigned char, 16>;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Array = struct OpaqueArray*;  // mipmapped or not
using Pool = struct OpaquePool*;
using Graph = struct OpaqueGraph*;
using Node = struct OpaqueNode*;
using Executable = struct OpaqueExecutable*;

constexpr std::uintptr_t per_thread_stream = 2;
constexpr Flags find_legacy = 1;
constexpr Flags find_per_thread = 2;
constexpr int not_capturing = 0;
constexpr int relaxed_capture = 2;
constexpr int posix_descriptor = 1;
constexpr int pool_reserved_bytes = 5;
constexpr int pool_used_bytes = 7;
constexpr int graph_reserved_bytes = 2;
constexpr int child_graph_node = 4;
constexpr int allocation_node = 10;
constexpr int free_node = 11;
constexpr int map_operation = 1;
constexpr unsigned layered_array = 0x01;
constexpr unsigned cubemap_array = 0x04;
constexpr unsigned sparse_array = 0x40;
constexpr unsigned deferred_array = 0x80;

constexpr int on_device = 1;
struct Location {
  int type;
  int id;
};

struct MemoryProperties {
  int type;
  int handle_types;
  Location location;
  std::array<std::uint64_t, 2> rest;
};

struct PoolProperties {
  int type;
  int handle_types;
  Location location;
  std::array<std::uint64_t, 9> rest;
};

struct AllocationNode {
  PoolProperties pool;
  const void* access;
  std::size_t access_count;
  std::size_t size;
  Address address;
};

// `Size` is 32 bits wide in the entry points from before CUDA 3.2.
template <class Size>
struct FlatShape {
  Size width;
  Size height;
  int format;
  unsigned channels;
};

template <class Size>
struct Shape {
  Size width;
  Size height;
  Size depth;
  int format;
  unsigned channels;
  unsigned flags;
};

struct ArrayRequirements {
  std::size_t size;
  std::size_t alignment;
  std::array<unsigned, 4> reserved;
};

struct ArrayMapping {
  int array_type;
  Array array;
  std::array<std::uint64_t, 5> part;
  int operation;
  int handle_type;
  Handle handle;
  std::array<std::uint64_t, 3> rest;
};

}  // namespace gb::cuda
