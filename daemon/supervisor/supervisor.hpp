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
  // A descriptor of which systemd has a copy, to give to the next daemon. Destroying this takes the copy
  // away and waits until it is closed, so it is not for the event loop.
  using Deposit = std::shared_ptr<const std::string>;
  struct Heirloom {
    Fd descriptor;
    Deposit deposit;
  };

  // Before any thread exists.
  Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  // A daemon that fails to start must not cost anybody their buffers.
  ~Supervisor() { bequeath(); }

  // One of sd_notify's messages.
  static void notify(const std::string& state);
  // How often to say that the daemon is alive.
  [[nodiscard]] Millis watchdog_interval() const { return watchdog_interval_; }

  // None unless the daemon was started by a socket unit.
  Fd take_socket() { return std::move(socket_); }
  // What the last daemon deposited, by name.
  std::map<std::string, Heirloom> take_heirlooms() { return std::exchange(heirlooms_, {}); }

  [[nodiscard]] bool takes_deposits() const { return room_ > 0; }
  // Null if there is no room. It may block.
  Deposit deposit(const Fd& descriptor);
  // From here on, deposits stay with systemd when they are destroyed.
  void bequeath() { bequeathed_ = true; }

 private:
  Deposit own(std::string name);

  Fd socket_;
  Millis watchdog_interval_ = forever;
  std::atomic<std::int64_t> room_ = 0;
  std::atomic<bool> bequeathed_ = false;
  std::map<std::string, Heirloom> heirlooms_;
};

}  // namespace gb
