// A process's standing with the daemon: its credit page, and a pool of connections. Any thread may call
// anything. Each call has a connection to itself, so one that waits for memory holds no other up.
// A call that loses the daemon waits for the next one, resumes the session there, and is repeated.
// A forked child must leave its parent's session alone, and not even destroy it.
#pragma once

#include <memory>
#include <mutex>

#include "client/session/holdings.hpp"
#include "client/session/outage.hpp"
#include "client/session/reconnect_watcher.hpp"

namespace gb {

class ClientSession {
 public:
  struct GiveBack {
    ClientSession* session;
    void operator()(Channel* channel) const noexcept;
  };
  using Borrowed = std::unique_ptr<Channel, GiveBack>;

  // An empty `socket` is the default one. The job is the one in the environment, unless one is given.
  ClientSession(const std::string& socket, message::Role role,
                std::optional<std::string> job_token = std::nullopt);
  ClientSession(const ClientSession&) = delete;
  ClientSession& operator=(const ClientSession&) = delete;
  // Returns once the daemon has the session's claims back.
  ~ClientSession();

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

  // For a process that may go a long time without a call: until it has resumed, a new daemon counts all its
  // credit as spent and hears of no free.
  void stay_in_touch() noexcept;
  [[nodiscard]] const Outage& outage() const { return outage_; }

  // This does not wait for a daemon that is away.
  Borrowed borrow();
  template <class Request>
  Verdict<typename Request::Answer> ask(Request request, const WaitOptions& waiting = {},
                                        Fd* enclosed = nullptr) {
    const std::uint64_t strays_before = strays_;
    for (Retry retry(outage_);;) {
      try {
        const Borrowed channel = borrow();
        if constexpr (requires { request.exist_ok; }) {  // the first attempt may have made the buffer
          request.exist_ok = request.exist_ok || strays_ != strays_before;
        }
        auto verdict = channel->ask(request, waiting);
        if (verdict) take_note(channel->epoch, request, *verdict);
        if (verdict && enclosed != nullptr) *enclosed = channel->take_any_descriptor();
        return verdict;
      } catch (const Error& error) {
        message::count_as_waited(request, retry.pause(error, waiting));
      }
    }
  }
  // For a request that cannot be refused.
  template <class Request>
  Request::Answer call(const Request& request) {
    return std::move(*ask(request));
  }

  // Returns the pid of a process that still has it, or 0.
  std::uint64_t remove(const std::string& name);
  // It does not wait for a daemon that is away, which learns of it later.
  void close(std::uint64_t handle) noexcept;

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
  void resume(Channel& channel, const message::Welcome& welcome);
  void catch_up() noexcept;
  // False if no idle channel is left.
  bool drop_dead_channels();
  void send_close(std::uint64_t handle, const WaitOptions& waiting);
  void ring() noexcept;

  template <class Request, class Answer>
  void take_note(std::uint64_t epoch, const Request& request, const Answer& answer) {
    if constexpr (std::is_same_v<Request, message::Spend>) {
      holdings_.add_spent(epoch, answer.device, device(answer.device)->cost(request.demand.size.bytes));
    } else if constexpr (std::is_same_v<Answer, message::Claim>) {
      holdings_.add_handle(epoch, answer.handle);
    }
  }

  std::string socket_;
  message::Hello hello_;
  message::Welcome welcome_;
  std::array<const DeviceInfo*, max_devices> devices_{};
  Mapping page_;
  Mapping is_own_ = Mapping::wiped_on_fork(1);
  Holdings holdings_;
  Outage outage_;
  std::atomic<std::uint64_t> strays_ = 0;  // handles that a daemon had, and this side never heard of
  std::mutex connecting_;
  std::mutex mutex_;  // for the idle channels
  std::vector<std::unique_ptr<Channel>> idle_;
  std::optional<ReconnectWatcher> watcher_;
};

}  // namespace gb
