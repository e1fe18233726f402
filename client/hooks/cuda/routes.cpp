// Connects the CUDA hooks to each way in: exported symbols, dlsym, and the driver's own look-up.
#include "client/hooks/cuda/symbols.hpp"

namespace gb::hooks::cuda {
namespace {

#define GB_CUDA_ROUTE(name, suffix, since, hook) GB_ROUTE(name##suffix, hook)
constexpr auto all_routes = std::to_array<Route<Api>>({GB_CUDA_HOOKS(GB_CUDA_ROUTE)});

struct Form {
  std::string_view name;
  int since;
  Flags stream;
  void* (*wrap)(void* real, const Api* api);
};
#define GB_CUDA_FORM(name, suffix, since, hook) \
  {#name, since, std::string_view(#suffix) == "_ptsz" ? find_per_thread : find_legacy, &Entry<hook>::wrap},
constexpr auto all_forms = std::to_array<Form>({GB_CUDA_HOOKS(GB_CUDA_FORM)});

template <class... A>
void assign(Status (*&function)(A...), void* found) {
  function = found != nullptr ? reinterpret_cast<Status (*)(A...)>(found) : &Api::missing<Status, A...>;
}

}  // namespace

// The driver chooses the form. We learn which by asking it for each that we know, so that one from the
// future, with other parameters, never gets a hook that does not fit.
template <class... Why>
Status find_function(To<const char*, void**, int, Flags, Why...> next, const char* name, void** function,
                     int version, Flags flags, Why... why) {
  const Status status = next(name, function, version, flags, why...);
  if (status != success || name == nullptr || function == nullptr || *function == nullptr) return status;
  const std::string_view wanted = name;
  bool has_hook = false;
  for (const Form& form : all_forms) {
    // By prefix, since cuGraphInstantiate has come to mean cuGraphInstantiateWithFlags.
    if (!form.name.starts_with(wanted)) continue;
    has_hook = has_hook || form.name == wanted;
    void* known = nullptr;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a literal
    next(form.name.data(), &known, form.since, form.stream, Why{}...);
    if (known != *function) continue;
    if (void* hook = form.wrap(known, next.api)) *function = hook;
    return status;
  }
  if (has_hook && !is_ours(*function))
    warn(wanted, "this program uses a form of it that is newer than gpubudget, and is not governed");
  return status;
}

std::span<const Route<Api>> Api::routes() {
  return all_routes;
}

const Api* Api::of(void* handle) {
  return table_for<Api>(handle, [](Api& api, auto find) {
#define GB_CUDA_FIND(name, ...) assign(api.name, find(#name));
    GB_CUDA_CALLS(GB_CUDA_FIND)
  });
}

#define GB_CUDA_EXPORT(name, suffix, since, hook) GB_EXPORT(name##suffix, hook)
GB_CUDA_HOOKS(GB_CUDA_EXPORT)

}  // namespace gb::hooks::cuda
