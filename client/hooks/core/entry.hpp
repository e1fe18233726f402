// How a call reaches a hook, and how the hook reaches the real function.
//
// A program can get at one GPU function in four ways: as a symbol that it links to, through dlsym, through an
// OpenCL loader's layer, or through the driver's own look-up (cuGetProcAddress, OpenCL's extension look-ups).
// One call often passes several of them. Each leads to the same hook, and tells it which function comes next
// in the chain. Only the outermost runs the hook, so that nothing is charged twice.
//
// A hook is a function  R hook(NextCall<Api, R(A...)> next, A...).  It is registered where it is defined,
// by its API's macro (GB_OPENCL_HOOK, GB_CUDA_HOOK, GB_NVML_HOOK). Our bookkeeping throws if the host is out
// of memory. A hook may let that exception go: the program never sees it, and its call fails instead.
//
// `Api` is the table of the driver's functions that the hooks call for their own purposes. It also has:
//   unhooked_function   one that has no hook, by which a library is known to offer the whole API
//   no_library_error    how a call fails on a machine that has no such library
//   host_memory_error   how a call fails if its hook throws
//   of(handle)          the table for one loaded library
//   hooks()             the hooks that are registered, from GB_DEFINE_HOOK_TABLE
//
// A new GPU API is a folder beside nvml/, the smallest example, with such an `Api`. "A new GPU API" in
// docs/architecture.md has the other steps.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <functional>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "client/hooks/core/synchronized.hpp"
#include "client/hooks/preload/exports.hpp"
#include "client/hooks/preload/link_map.hpp"
#include "client/hooks/preload/thread_state.hpp"
#include "client/hooks/preload/warnings.hpp"

namespace gb::hooks {

// The linker's marks for where this library begins, and where its code ends.
// NOLINTBEGIN(modernize-avoid-c-arrays)
[[gnu::visibility("hidden")]] extern const std::byte own_begin[] asm("__ehdr_start");
[[gnu::visibility("hidden")]] extern const std::byte own_end[] asm("__etext");
// See cuda/parking/gate.hpp.
[[gnu::visibility("hidden")]] extern const std::byte gates_begin[] asm("gb_gates_begin");
[[gnu::visibility("hidden")]] extern const std::byte gates_end[] asm("gb_gates_end");
// NOLINTEND(modernize-avoid-c-arrays)

inline bool is_between(const void* function, const std::byte* begin, const std::byte* end) {
  const auto* address = static_cast<const std::byte*>(function);
  return std::less_equal()(begin, address) && std::less()(address, end);
}

// Whether it is a function of this library. A gate does not count: it stands for the driver's function, and a
// hook can go in front of it.
inline bool is_ours(const void* function) {
  return is_between(function, &own_begin[0], &own_end[0]) &&
         !is_between(function, &gates_begin[0], &gates_end[0]);
}

// The rest of the call that the program made. `next()` passes it on unchanged, `next.function(...)` with
// other arguments, and `next->name(...)` calls another function of the same library. `next.fail(error)` gives
// the result of a call that is not passed on.
template <class Api, class Signature>
struct NextCall;
template <class Api, class R, class... A>
struct NextCall<Api, R(A...)> {
  R (*function)(A...);
  const Api* api;
  std::tuple<A...> arguments;

  R operator()() const { return std::apply(function, arguments); }
  const Api* operator->() const { return api; }

  // A function either returns its status, or returns an object and may store its status through an `int*`.
  [[nodiscard]] R fail(int error) const {
    static_assert(std::is_same_v<R, int> || std::is_pointer_v<R> || std::is_void_v<R>,
                  "declare a status as int: of any other type this would return 0, which means success");
    if constexpr (std::is_same_v<R, int>) {
      return error;
    } else if constexpr ((std::is_same_v<A, int*> || ...)) {
      if (int* status = std::get<int*>(arguments)) *status = error;
    }
    return R();
  }
};

template <class Api, class R, class... A>
R fail_without_library(A... arguments) {
  return NextCall<Api, R(A...)>{.arguments{arguments...}}.fail(Api::no_library_error);
}

// The plain functions, with the driver's own signature, through which a program enters one hook.
template <auto Body>
class Entry;
template <class Api, class R, class... A, R (*Body)(NextCall<Api, R(A...)>, A...)>
class Entry<Body> {
 public:
  using Function = R (*)(A...);
  using Next = NextCall<Api, R(A...)>;

  // Returns a function that runs the hook with `real` as its next function. A function pointer can carry no
  // data, so each distinct `real` takes one of a fixed number of thunks.
  static void* wrap(void* real, const Api* api) {
    static constexpr auto thunks = []<std::size_t... I>(std::index_sequence<I...>) {
      return std::array<Function, max_targets>{&thunk<I>...};
    }(std::make_index_sequence<max_targets>());
    if (api == nullptr) return nullptr;
    if (real == nullptr || is_ours(real)) return real;
    for (std::size_t i = 0; i < max_targets; ++i) {
      Function taken = nullptr;
      const auto function = reinterpret_cast<Function>(real);
      if (!targets[i].function.compare_exchange_strong(taken, function) && taken != function) continue;
      targets[i].api = api;
      return reinterpret_cast<void*>(thunks[i]);
    }
    warn("this program uses too many loaders or drivers", "one of them is not governed");
    return real;
  }

  static void* unavailable() { return reinterpret_cast<void*>(&fail_without_library<Api, R, A...>); }

 private:
  static constexpr std::size_t max_targets = 16;  // libraries, layers and platforms that offer one function

  struct Target {
    std::atomic<Function> function{};
    std::atomic<const Api*> api{};
  };
  static inline constinit std::array<Target, max_targets> targets{};

  template <std::size_t Index>
  static R thunk(A... arguments) {
    return enter(targets[Index], arguments...);
  }

  [[gnu::always_inline]] static R enter(const Target& target, A... arguments) {
    if (gpubudget_thread_state.inside_hook)
      return target.function.load(std::memory_order_relaxed)(arguments...);
    return run_hook(arguments..., target);
  }

  [[gnu::noinline]] static R run_hook(A... arguments, const Target& target) {
    struct Inside {
      Inside() { gpubudget_thread_state.inside_hook = true; }
      ~Inside() { gpubudget_thread_state.inside_hook = false; }
    } const inside;
    try {
      return Body({target.function, target.api, {arguments...}}, arguments...);
    } catch (const std::exception&) {
      return Next{.arguments{arguments...}}.fail(Api::host_memory_error);
    }
  }
};

// Implements Api::of(). `fill(api, find)` fills a library's table when it is first asked for, where `find`
// looks a symbol up in that library. Null if the host is out of memory.
template <class Api, class Fill>
const Api* table_for(void* handle, Fill fill) noexcept try {
  static constinit SynchronizedMap<void*, std::shared_ptr<const Api>> tables;
  if (const auto known = tables.find(handle)) return known->get();
  const auto api = std::make_shared<Api>();
  fill(*api, [&](const char* name) { return libc_dlsym(handle, name); });
  return tables.try_insert(handle, api).get();
} catch (const std::exception&) {
  return nullptr;
}

// For `fill`. A library may be too old for a function, or be a tracer that defines only some. A call to such
// a function fails.
template <class Api, class R, class... A>
void assign(R (*&function)(A...), void* found) {
  function = found != nullptr ? reinterpret_cast<R (*)(A...)>(found) : &fail_without_library<Api, R, A...>;
}

// A hook as it is registered.
template <class Api>
struct Hook {
  std::string_view symbol;
  void* (*wrap)(void* real, const Api* api);
  void* (*unavailable)();
  // OpenCL: the function's index in a loader's dispatch table. CUDA: the version that introduced this form.
  std::size_t number = 0;
};

// Null if that symbol has no hook.
template <class Api>
const Hook<Api>* find_hook(std::span<const Hook<Api>> hooks, std::string_view symbol) {
  const auto found = std::ranges::find(hooks, symbol, &Hook<Api>::symbol);
  return found != hooks.end() ? &*found : nullptr;
}

}  // namespace gb::hooks

// For a hook that a program can link to.
#define GB_ASSERT_EXPORTED(name)                          \
  static_assert(gb::hooks::find_export(#name) != nullptr, \
                "add it to preload/exports.inc, and its prefix to find_export()");

// Adds a Hook to a table that the linker gathers from all source files, as Linux does with its initcalls.
// Such a table is complete before any constructor has run, and a hook may be called that early. The explicit
// alignment keeps the compiler from padding between elements.
#define GB_REGISTER(table, name, number, ...)                          \
  [[gnu::used, gnu::retain, gnu::section(#table),                      \
    gnu::aligned(alignof(void*))]] constexpr Hook<Api> table##_##name{ \
      #name, &Entry<__VA_ARGS__>::wrap, &Entry<__VA_ARGS__>::unavailable, number};

// Defines `function()`, which returns that table's hooks in no particular order.
// NOLINTBEGIN(modernize-avoid-c-arrays): only the linker knows their size
#define GB_DEFINE_HOOK_TABLE(table, function)                                                  \
  [[gnu::visibility("hidden")]] extern const Hook<Api> table##_begin[] asm("__start_" #table); \
  [[gnu::visibility("hidden")]] extern const Hook<Api> table##_end[] asm("__stop_" #table);    \
  std::span<const Hook<Api>> function() {                                                      \
    return {table##_begin, table##_end};                                                       \
  }
// NOLINTEND(modernize-avoid-c-arrays)
