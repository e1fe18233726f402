// The edge of the C interface: handles, size-prefixed structs, and exceptions turned into statuses.
#pragma once

#include <gpubudget/gpubudget.h>

#include <cstring>

#include "client/session/call_guard.hpp"
#include "client/session/session.hpp"

struct gpubudget_client {
  std::shared_ptr<gb::ClientSession> session;
};

struct gpubudget_buffer {
  std::shared_ptr<gb::ClientSession> session;
  gb::message::Claim claim;
};

struct gpubudget_cancel {
  gb::Fd event;
};

namespace gb {

// Both record the details for this thread.
gpubudget_status refuse(Refusal refusal);
gpubudget_status fail(const std::exception& error) noexcept;

template <class Body>
gpubudget_status guarded(Body body) noexcept {
  const CallGuard guard;
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return GPUBUDGET_OK;
    } else {
      return body();
    }
  } catch (const std::exception& error) {
    return fail(error);
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw Error(Cause::invalid, std::string(name) + " must not be NULL");
  return *pointer;
}

// Throws in a forked child.
ClientSession& session_of(const std::shared_ptr<ClientSession>& session);

// A caller built against a later header may pass a larger struct, as long as it uses nothing new.
// For a struct that grows, both of these must be given the size that it first had as `smallest`.
template <class Struct>
Struct read_struct(const Struct* given, const char* name, std::size_t smallest = sizeof(Struct)) {
  const std::size_t size = required(given, name).struct_size;
  constexpr std::size_t largest = 4096;
  if (size < smallest || size > largest)
    throw Error(Cause::invalid, std::string(name) + "->struct_size is not set");
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  if (size > sizeof(Struct) && std::any_of(bytes + sizeof(Struct), bytes + size, std::identity{})) {
    throw Error(Cause::unsupported,
                std::string(name) + " uses fields that this version of the library does not know");
  }
  Struct copy{};
  std::memcpy(&copy, given, std::min(size, sizeof(Struct)));
  return copy;
}

template <class Struct>
bool write_struct(Struct value, Struct* out, std::size_t smallest = sizeof(Struct)) {
  if (out == nullptr || out->struct_size < smallest) return false;
  value.struct_size = out->struct_size;
  std::memcpy(out, &value, std::min(value.struct_size, sizeof value));
  return true;
}

DeviceSet devices_for(const ClientSession& session, std::int32_t device);
message::Demand demand_of(const ClientSession& session, const gpubudget_request& request);
WaitOptions wait_options_of(const gpubudget_request& request);

}  // namespace gb
