// Stands in for systemd, which CI lacks: it hears a daemon's notifications, keeps its descriptor store, and
// hands that to the next daemon.
#pragma once

#include <sys/socket.h>

#include <cstring>
#include <mutex>
#include <thread>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/address.hpp"
#include "tests/support/child.hpp"

namespace gb::test {

class Manager {
 public:
  explicit Manager(std::string path)
      : path_(std::move(path)), socket_(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
    const sockaddr_un address = socket_address(path_);
    if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw_errno("bind");
    thread_ = std::jthread([this] {
      while (receive()) {
      }
    });
  }
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  ~Manager() { shutdown(socket_.get(), SHUT_RDWR); }

  // The last daemon must have ended.
  Child start(const Words& command, Launch launch) {
    catch_up();
    const std::scoped_lock lock(mutex_);
    std::string names;
    for (const auto& [name, descriptor] : store_) {
      names += (names.empty() ? "" : ":") + name;
      launch.descriptors.push_back(descriptor.get());
    }
    launch.environment["NOTIFY_SOCKET"] = path_;
    if (!store_.empty()) {
      launch.environment["LISTEN_FDS"] = std::to_string(store_.size());
      launch.environment["LISTEN_FDNAMES"] = names;
    }
    return {Words{"sh", "-c", "LISTEN_PID=$$ exec \"$@\"", "sh"} + command, launch};
  }

  [[nodiscard]] std::size_t stored() {
    catch_up();
    const std::scoped_lock lock(mutex_);
    return store_.size();
  }
  // As `systemctl stop` does.
  void flush() {
    catch_up();
    const std::scoped_lock lock(mutex_);
    store_.clear();
  }
  [[nodiscard]] std::size_t heard(const std::string& line) {
    const std::scoped_lock lock(mutex_);
    return heard_[line];
  }

 private:
  void catch_up() {
    const std::string mark = "MARK=1";
    const std::size_t before = heard(mark);
    const sockaddr_un address = socket_address(path_);
    sendto(socket_.get(), mark.data(), mark.size(), 0, reinterpret_cast<const sockaddr*>(&address),
           sizeof address);
    while (heard(mark) == before) std::this_thread::yield();
  }

  bool receive() {
    std::array<char, 4096> text{};
    iovec data{text.data(), text.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr header{
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    const ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &header, MSG_CMSG_CLOEXEC));
    if (count <= 0) return false;
    int number = -1;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&header))
      std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    Fd descriptor(number);

    const std::scoped_lock lock(mutex_);
    const std::string_view message(text.data(), count);
    for (const std::string_view line : split(message, '\n')) ++heard_[std::string(line)];
    const std::string name(message.substr(message.rfind('=') + 1));
    if (message.starts_with("FDSTORE=1")) store_[name] = std::move(descriptor);
    if (message.starts_with("FDSTOREREMOVE=1")) store_.erase(name);
    return true;
  }

  std::string path_;
  Fd socket_;
  std::mutex mutex_;
  std::map<std::string, Fd> store_;
  std::map<std::string, std::size_t> heard_;
  std::jthread thread_;
};

}  // namespace gb::test
