// A process's standing with the daemon: its credit page, and a pool of connections. Any thread may call
// anything. Each call has a connection to itself, so one that waits for memory holds no other up.
// A forked child must leave its parent's session alone, and not even destroy it.
#pragma once

#include <memory>
#include <mutex>

#include "client/session/channel.hpp"
#include "proto/wire/credit_page.hpp"

namespace gb {

class Session {
 public:
  struct GiveBack {
    Session* session;
    void operator()(Channel* channel) const noexcept;
  };
  using Borrowed = std::unique_ptr<Channel, GiveBack>;

  // An empty `socket` is the default one. The job is the one in the environment, unless one is given.
  Session(const std::string& socket, message::Role role, std::optional<std::string> job_token = std::nullopt);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Returns once the daemon has the session's claims back.
  ~Session();

  [[nodiscard]] const std::string& socket() const { return socket_; }
  [[nodiscard]] const message::Welcome& welcome() const { return welcome_; }
  // Null for a device that the daemon does not manage.
  [[nodiscard]] const DeviceInfo* device(DeviceIndex index) const {
    return index < max_devices ? devices_[index] : nullptr;
  }
  [[nodiscard]] bool is_inherited() const { return !is_own_.as<bool>(); }
  void check_not_inherited() const;
  // What "any device" means here: the job's devices, narrowed by CUDA_VISIBLE_DEVICES. Throws if none is
  // left.
  [[nodiscard]] DeviceSet usable_devices() const;

  Borrowed borrow();
  template <class Request>
  Verdict<typename Request::Answer> ask(const Request& request, const Patience& patience = {}) {
    return borrow()->ask(request, patience);
  }
  // For a request that cannot be refused.
  template <class Request>
  Request::Answer call(const Request& request) {
    return std::move(*ask(request));
  }

  // Credit, in bytes of cost. These two make no system call unless somebody is waiting.
  [[nodiscard]] bool try_spend(DeviceIndex device, Bytes cost) const {
    return page().lines[device].try_spend(cost);
  }
  void refund(DeviceIndex device, Bytes cost) noexcept {
    if (page().lines[device].refund(cost)) ring();
  }
  [[nodiscard]] CreditPage& page() const { return page_.as<CreditPage>(); }

 private:
  std::unique_ptr<Channel> connect(message::Welcome& welcome);
  void ring() noexcept;

  std::string socket_;
  message::Hello hello_;
  message::Welcome welcome_;
  std::array<const DeviceInfo*, max_devices> devices_{};
  Mapping page_;
  Mapping is_own_ = Mapping::wiped_on_fork(1);
  std::mutex mutex_;
  std::vector<std::unique_ptr<Channel>> idle_;
};

}  // namespace gb
