// What systemd hands to the daemon, keeps for it and is told by it. Without systemd it does nothing.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "proto/model/quantity.hpp"
#include "proto/system/handles.hpp"

namespace gb {

class Supervisor {
 public:
  // The name of a descriptor in systemd's descriptor store, which hands it to the next daemon. Destroying
  // the entry removes it from the store and waits until it is closed, so that is not for the event loop.
  using StoreEntry = std::shared_ptr<const std::string>;
  struct StoredFd {
    Fd descriptor;
    StoreEntry entry;
  };

  // Before any thread exists.
  Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  // A daemon that fails to start must not cost anybody their buffers.
  ~Supervisor() { keep_store(); }

  // One of sd_notify's messages.
  static void notify(const std::string& state);
  // How often to say that the daemon is alive.
  [[nodiscard]] Millis watchdog_interval() const { return watchdog_interval_; }

  // None unless the daemon was started by a socket unit.
  Fd take_socket() { return std::move(socket_); }
  // What the last daemon stored under this name, if anything.
  StoredFd take_stored(const std::string& name) { return std::exchange(inherited_[name], {}); }
  // Removes from the store whatever nobody has taken.
  void drop_unclaimed() { inherited_.clear(); }

  [[nodiscard]] bool has_store() const { return room_ > 0; }
  // Null if the store has no room. It may block.
  StoreEntry store(const Fd& descriptor);
  // From here on, entries stay in the store when they are destroyed.
  void keep_store() { keeps_store_ = true; }

 private:
  StoreEntry own(std::string name);

  Fd socket_;
  Millis watchdog_interval_ = forever;
  std::atomic<std::int64_t> room_ = 0;
  std::atomic<bool> keeps_store_ = false;
  std::map<std::string, StoredFd> inherited_;
};

}  // namespace gb
