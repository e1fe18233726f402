#include "daemon/supervisor/supervisor.hpp"

#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"

namespace gb {
namespace {

constexpr std::string_view entry_prefix = "buffer-";
constexpr std::int64_t usual_store_size = 4096;  // as in our units; systemd says so itself from version 254
constexpr std::uint64_t removal_timeout_us = 5'000'000;

std::int64_t store_size() {
  const std::int64_t usual = environment("NOTIFY_SOCKET").empty() ? 0 : usual_store_size;
  return parse_number<std::int64_t>(environment("FDSTORE")).value_or(usual);
}

// Never the same twice in one boot, whichever daemon asks: a name stands for one backing.
std::string new_entry_name() {
  static const auto started = std::chrono::steady_clock::now().time_since_epoch().count();
  static std::atomic<std::uint64_t> count = 0;
  return std::string(entry_prefix) + std::to_string(started) + "-" + std::to_string(++count);
}

// A message takes a socket of its own, and so fails for as long as descriptors are short. Giving up at once
// would lose a buffer at the next restart, or leave systemd with memory that the ledger has refunded.
template <class Send>
bool send_with_retries(Send send) {
  constexpr int max_attempts = 100;
  for (int attempt = 1;; ++attempt) {
    const int result = send();
    const bool may_pass = result == -EMFILE || result == -ENFILE || result == -ENOMEM || result == -ENOBUFS;
    if (!may_pass || attempt == max_attempts) return result > 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace

Supervisor::Supervisor() : room_(store_size()) {
  if (std::uint64_t period_us = 0; sd_watchdog_enabled(0, &period_us) > 0)
    watchdog_interval_ = std::max<Millis>(period_us / 1000 / 3, 1);

  using Malloced = std::unique_ptr<void, void (*)(void*)>;
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(1, &names);
  const Malloced list(static_cast<void*>(names), std::free);
  for (int i = 0; i < count; ++i) {
    const Malloced owned(names[i], std::free);
    const std::string name = names[i];
    Fd descriptor(SD_LISTEN_FDS_START + i);
    if (sd_is_socket(descriptor.get(), AF_UNIX, SOCK_STREAM, 1) > 0 && !socket_) {
      socket_ = std::move(descriptor);
    } else if (name.starts_with(entry_prefix)) {
      --room_;
      inherited_[name] = {std::move(descriptor), own(name)};
    } else {
      keep_store();
      throw Error(Cause::bad_config, "the socket unit must pass one Unix stream socket, with Accept=no");
    }
  }
}

void Supervisor::notify(const std::string& state) {
  sd_notify(0, state.c_str());
}

Supervisor::StoreEntry Supervisor::store(const Fd& descriptor) {
  std::string name = new_entry_name();
  const int number = descriptor.get();
  const std::string message = "FDSTORE=1\nFDPOLL=0\nFDNAME=" + name;
  if (--room_ >= 0 &&
      send_with_retries([&] { return sd_pid_notify_with_fds(0, 0, message.c_str(), &number, 1); }))
    return own(std::move(name));
  ++room_;
  return nullptr;
}

Supervisor::StoreEntry Supervisor::own(std::string name) {
  return {new std::string(std::move(name)), [this](const std::string* raw) {
            const std::unique_ptr<const std::string> owned(raw);
            if (keeps_store_) return;
            const std::string message = "FDSTOREREMOVE=1\nFDNAME=" + *owned;
            if (send_with_retries([&] { return sd_notify(0, message.c_str()); }))
              send_with_retries([] { return sd_notify_barrier(0, removal_timeout_us); });
            ++room_;
          }};
}

}  // namespace gb
