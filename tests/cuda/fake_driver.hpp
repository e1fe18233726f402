// The state of the fake CUDA driver, and how it changes. The fake holds one word of each allocation, and a
// stream does its work only when it, or an event on it, is waited for. It fails one size, and any that a GPU
// could not hold. As in the real driver, a pool grows by 32 MiB at a time, and graphs are backed when they
// are uploaded.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "kernels/nvidia/cuda.hpp"
#include "proto/model/quantity.hpp"
#include "tests/fakes/gpu_use.hpp"

#define FAKE extern "C" [[gnu::visibility("default")]] Status

namespace gb::cuda {

struct OpaqueContext {
  Device device = 0;
  int users = 0;
  std::array<Bytes, 3> limits{kib, mib, 8 * mib};  // stack, printf buffer and heap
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
  bool is_of_context = false;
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

constexpr Status invalid_value = 1;
constexpr Status invalid_device = 101;
constexpr Status invalid_context = 201;
constexpr Status not_found = 500;
constexpr Bytes failing_size = 66 * mib;
constexpr Bytes chunk_bytes = 32 * mib;

struct Allocation {
  Bytes size;
  Pool pool;
  Device device = 0;
  unsigned word = 0;
};

enum class ProcessState : std::uint8_t { running, locked, checkpointed, failed };

struct Driver {
  std::vector<unsigned> gpus = fake::cuda_gpus();  // by ordinal
  std::array<OpaqueContext, 2> primaries{{{0}, {1}}};
  OpaqueContext created;  // each new context has the last one's address
  std::array<OpaquePool, 2> default_pools;
  std::array<Pool, 2> current_pools{&default_pools.at(0), &default_pools.at(1)};
  std::set<Pool> pools{&default_pools.at(0), &default_pools.at(1)};
  std::map<Address, Allocation> allocations;
  std::map<Address, Handle> mappings;
  std::map<std::pair<Context, pid_t>, OpaqueStream> default_streams;  // the legacy one has thread 0
  std::uint64_t clock = 0;
  std::size_t event_count = 0;
  Bytes graph_bytes = 0;
  Handle last_handle = 0;
};

inline std::recursive_mutex mutex;
inline Driver driver;
inline thread_local Context current = nullptr;
inline thread_local std::vector<Context> pushed_over;
inline thread_local Graph capture = nullptr;  // on the per-thread stream

inline std::atomic<ProcessState> process_state = ProcessState::running;

// As the real driver does, with no word to anybody.
inline void wait_while_locked() {
  while (process_state != ProcessState::running) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

inline fake::UseByGpu own_use() {
  const std::scoped_lock lock(mutex);
  fake::UseByGpu use{};
  for (const auto& [address, allocation] : driver.allocations) {
    if (allocation.pool == nullptr) use.at(driver.gpus.at(allocation.device)).allocated += allocation.size;
  }
  for (Pool pool : driver.pools) use.at(driver.gpus.at(0)).allocated += pool->reserved;
  for (const OpaqueContext& context : driver.primaries) {
    if (context.users != 0) use.at(driver.gpus.at(context.device)).context = fake::context_bytes;
  }
  return use;
}

// It also says "overdrawn" if the allocations of all processes come to more than $FAKE_GPU_BUDGET bytes.
inline Status publish_use() {
  if (fake::use_folder() == nullptr) return success;
  const std::scoped_lock lock(mutex);
  fake::publish_use(own_use());
  const char* budget = secure_getenv("FAKE_GPU_BUDGET");
  if (budget == nullptr) return success;
  const auto all = fake::use_of(0);
  Bytes total = 0;
  std::string event = "overdrawn, as process " + std::to_string(getpid()) + " found:";
  for (const auto& [pid, use] : all) {
    total += use.allocated;
    event += " " + std::to_string(pid) + " has " + std::to_string(use.allocated) + ",";
  }
  // The files are read one by one, and only figures that are the same twice stood together.
  if (total > std::stoull(budget) && all == fake::use_of(0))
    fake::record_context((event + " on GPU").c_str(), 0);
  return success;
}

inline bool strikes(const char* call) {
  wait_while_locked();
  static const char* const chosen = secure_getenv("FAKE_CUDA_FAILS_CALL");
  static std::atomic<int> count = 0;
  if (chosen == nullptr || std::to_string(++count) != chosen) return false;
  (void)std::fprintf(stderr, "the fake driver fails %s\n", call);
  return true;
}

inline Stream per_thread(Stream stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's constant
  return stream != nullptr ? stream : reinterpret_cast<Stream>(per_thread_stream);
}

inline Graph capture_on(Stream stream) {
  return stream == per_thread(nullptr) ? capture : nullptr;
}

// The stream that a handle means to this thread.
inline OpaqueStream& resolve(Stream stream) {
  const auto number = reinterpret_cast<std::uintptr_t>(stream);
  if (number > per_thread_stream) return *stream;
  return driver
      .default_streams[{current, number == per_thread_stream ? static_cast<pid_t>(syscall(SYS_gettid)) : 0}];
}

inline bool is_pending(const OpaqueEvent& event) {
  return event.stream != nullptr && !event.stream->work.empty() &&
         event.stream->work.begin()->first <= event.time;
}

// What follows a wait for an event is done as soon as that event is.
inline void enqueue(Stream stream, const std::function<void()>& work) {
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

inline Status check(Bytes size) {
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
  driver.allocations[at] = {size, pool, current->device};
  if (pool != nullptr) {
    pool->used += size;
    pool->reserved = std::max(pool->reserved, round_up(pool->used, chunk_bytes));
  }
  publish_use();
  return give(address, at);
}

inline Status release(Address address) {
  const std::scoped_lock lock(mutex);
  const auto found = driver.allocations.extract(address);
  if (found.empty()) return invalid_value;
  if (found.mapped().pool != nullptr) found.mapped().pool->used -= found.mapped().size;
  return publish_use();
}

inline Status trim(Pool pool, Bytes keep) {
  const std::scoped_lock lock(mutex);
  pool->reserved =
      std::min(pool->reserved, round_up(std::max(pool->used + pool->freeing, keep), chunk_bytes));
  return publish_use();
}

inline Status synchronize(const OpaqueEvent& event) {
  const std::scoped_lock lock(mutex);
  while (is_pending(event)) event.stream->work.extract(event.stream->work.begin()).mapped()();
  for (Pool pool : driver.pools) trim(pool, pool->threshold);
  return success;
}

inline Status synchronize(Stream stream) {
  const std::scoped_lock lock(mutex);
  return synchronize({&resolve(stream), driver.clock});
}

inline Status allocate_in_order(Address* address, Bytes size, Pool pool, Stream stream) {
  Graph graph = capture_on(stream);
  if (graph == nullptr) return allocate(address, size, pool);
  *address = gib + graph->nodes.size();
  graph->nodes.push_back(
      {allocation_node,
       {.pool = {.location = {on_device, current->device}}, .size = size, .address = *address}});
  return success;
}

inline Status free_in_order(Address address, Stream stream) {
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

inline Status create_array(Array* array, const Array3dDescriptor<std::size_t>& shape, unsigned levels) {
  Bytes size = 0;
  for (unsigned level = 0; level < levels; ++level) {
    Bytes level_size = Bytes{4} * shape.channels;
    for (const Bytes extent : {shape.width, shape.height, shape.depth})
      level_size = saturating_mul(level_size, std::max<Bytes>(extent >> level, 1));
    size = saturating_add(size, level_size);
  }
  return size > fake::global_bytes ? invalid_value : give(array, new OpaqueArray{size});
}

inline Status upload(GraphExec executable) {
  return give(&driver.graph_bytes, std::max(driver.graph_bytes, round_up(executable->size, chunk_bytes)));
}

template <class T>
Status destroy(T* object) {
  delete object;
  return success;
}

}  // namespace gb::cuda
