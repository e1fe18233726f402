// The ways into a hook. A program can reach one function by an exported symbol, dlsym, a loader's layer or
// a driver's own look-up, and often by several in one call. Each way leads to the same body with the right
// function to go on to, and only the outermost does anything, so that nothing is charged twice.
//
// A hook is  R hook(Next<Api, R(A...)> next, A...).  `Api` is a face's table of the functions that its
// hooks call for themselves, and says:
//   library         the start of its library's file name
//   of(handle)      the table for one such library, or for whichever comes next if the handle is null
//   missing<R>()    what to return on a machine with no such library
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <new>
#include <span>
#include <utility>

#include "client/hooks/lookup.hpp"
#include "client/hooks/warnings.hpp"

namespace gb::hooks {

[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool inside_hook = false;

template <class Api, class Signature>
struct Next;
template <class Api, class R, class... A>
struct Next<Api, R(A...)> {
  R (*function)(A...);
  const Api* api;

  R operator()(A... arguments) const { return function(arguments...); }
  const Api* operator->() const { return api; }
};

template <std::size_t Length>
struct Name {
  std::array<char, Length> text{};
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a literal, as a template argument
  constexpr Name(const char (&literal)[Length]) { std::copy_n(literal, Length, text.begin()); }
};

template <auto Hook>
class Entry;
template <class Api, class R, class... A, R (*Hook)(Next<Api, R(A...)>, A...)>
class Entry<Hook> {
 public:
  using Function = R (*)(A...);

  // A function that runs the hook and goes on to `real`.
  static void* wrap(void* real, const Api* api) {
    static constexpr auto thunks = []<std::size_t... I>(std::index_sequence<I...>) {
      return std::array<Function, max_links>{&thunk<I>...};
    }(std::make_index_sequence<max_links>());
    if (api == nullptr) return nullptr;
    if (real == nullptr || is_ours(real)) return real;
    for (std::size_t i = 0; i < max_links; ++i) {
      Function taken = nullptr;
      const auto function = reinterpret_cast<Function>(real);
      if (!links[i].function.compare_exchange_strong(taken, function) && taken != function) continue;
      links[i].api = api;
      return reinterpret_cast<void*>(thunks[i]);
    }
    warn("this program uses too many loaders or drivers", "one of them is not governed");
    return real;
  }

  template <Name Symbol>
  static R exported(A... arguments) {
    static constinit Link link;
    if (link.function.load(std::memory_order_acquire) == nullptr) [[unlikely]] {
      const auto function = reinterpret_cast<Function>(find_next(Symbol.text.data(), Api::library));
      const Api* api = function != nullptr ? Api::of(nullptr) : nullptr;
      if (api == nullptr) return Api::template missing<R>(arguments...);
      link.api = api;
      link.function = function;
    }
    return enter(link, arguments...);
  }

 private:
  static constexpr std::size_t max_links = 8;  // loaders, layers and platforms that offer one function

  struct Link {
    std::atomic<Function> function{};
    std::atomic<const Api*> api{};
  };
  static inline constinit std::array<Link, max_links> links{};

  template <std::size_t Index>
  static R thunk(A... arguments) {
    return enter(links[Index], arguments...);
  }

  [[gnu::always_inline]] static R enter(const Link& link, A... arguments) {
    const Function function = link.function.load(std::memory_order_relaxed);
    if (inside_hook) return function(arguments...);
    struct Inside {
      Inside() { inside_hook = true; }
      Inside(const Inside&) = delete;
      Inside& operator=(const Inside&) = delete;
      ~Inside() { inside_hook = false; }
    } const inside;
    return Hook({function, link.api.load(std::memory_order_relaxed)}, arguments...);
  }
};

// The table for a library, which `fill(api, find)` makes when it is first asked for. Never freed.
template <class Api, class Fill>
const Api* table_for(void* handle, Fill fill) {
  struct Known {
    void* handle;
    Api api;
    const Known* next;
  };
  static constinit std::atomic<const Known*> first{};
  for (const Known* known = first; known != nullptr; known = known->next) {
    if (known->handle == handle) return &known->api;
  }
  auto* known = new (std::nothrow) Known{handle, {}, first};
  if (known == nullptr) return nullptr;
  fill(known->api, [&](const char* name) {
    return handle != nullptr ? real_dlsym()(handle, name) : find_next(name, Api::library);
  });
  while (!first.compare_exchange_weak(known->next, known)) {
  }
  return &known->api;
}

// A face's list of its hooks by name.
template <class Api>
struct Route {
  std::string_view name;
  void* (*wrap)(void* real, const Api* api);
};

template <class Api>
const Route<Api>* find_route(std::span<const Route<Api>> routes, std::string_view name) {
  const auto found = std::ranges::find(routes, name, &Route<Api>::name);
  return found != routes.end() ? &*found : nullptr;
}

}  // namespace gb::hooks

#if defined(__x86_64__)
#define GB_JUMP_THROUGH(pointer) "endbr64\n jmp *" pointer "(%rip)\n"
#elif defined(__aarch64__)
#define GB_JUMP_THROUGH(pointer) \
  "hint 34\n adrp x16, " pointer "\n ldr x16, [x16, :lo12:" pointer "]\n br x16\n"
#else
#error "the hooks are written for x86-64 and AArch64"
#endif

#define GB_ASM_FUNCTION(name, body)                                                          \
  asm(".pushsection .text\n .p2align 4\n .globl " name "\n .type " name ", @function\n" name \
      ":\n .cfi_startproc\n" body ".cfi_endproc\n .size " name ", . - " name "\n .popsection");

// Exports a hook under a name, without spelling its parameters out again.
#define GB_EXPORT(name, hook)                                                           \
  extern "C" [[gnu::used, gnu::visibility("hidden")]] constexpr auto gb_export_##name = \
      &gb::hooks::Entry<hook>::exported<#name>;                                         \
  GB_ASM_FUNCTION(#name, GB_JUMP_THROUGH("gb_export_" #name))

#define GB_ROUTE(name, hook) {#name, &gb::hooks::Entry<hook>::wrap},
