// A device as the core sees it: something that makes and destroys storage, and may be out of service.
// Device implements it on a driver, and the simulator on nothing. No call waits: its callback comes later,
// from the thread that runs the core.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "proto/model/device.hpp"
#include "proto/model/error.hpp"

namespace gb {

// Where a buffer's bytes are. The first three have the journal's numbers.
enum class Medium : std::uint8_t {
  plain,        // on the device, where no other process can reach them
  host_memory,  // a sealed memfd, for a CPU device
  exported,     // an NVIDIA allocation with a descriptor
  spilled,      // ordinary host memory, which the device cannot reach
};

// How much storage a buffer of this size takes. NVIDIA exports only whole 2 MiB pages.
inline Bytes extent(Medium medium, Bytes size) {
  return medium == Medium::exported ? round_up(size, 2 * mib) : size;
}

struct Storage {
  virtual ~Storage() = default;

  Medium medium = Medium::plain;
  Bytes size = 0;
  std::string stored_as;  // the name under which the next daemon can adopt it, if it can
};
using StoragePtr = std::unique_ptr<Storage>;

class DeviceMemory {
 public:
  // Called between the chunks of long work. It throws to give up.
  using Check = std::function<void()>;
  using Created = std::function<void(StoragePtr, std::exception_ptr)>;

  virtual ~DeviceMemory() = default;

  // The memory is really taken, and holds zeros or a copy of `contents`. After a failure it is back already.
  virtual void create(Medium medium, Bytes size, Storage* contents, Check check, Created done) = 0;
  // Takes over what an earlier daemon left. Null if nothing has that name.
  virtual StoragePtr adopt(Medium medium, Bytes size, const std::string& stored_as) = 0;
  // `then` runs once the driver has the memory back.
  virtual void destroy(StoragePtr storage, std::function<void()> then) = 0;

  [[nodiscard]] Error failure() const {
    return {Cause::driver, "device " + std::to_string(info.index) + " (" + info.name +
                               ") is out of service: " + fault.value_or("")};
  }

  DeviceInfo info;
  Medium shared_medium = Medium::plain;  // for a buffer that others can attach; plain if they cannot
  std::optional<std::string> fault;      // while there is one, no new work is started
};
using DeviceTable = std::map<DeviceIndex, DeviceMemory*>;

}  // namespace gb
