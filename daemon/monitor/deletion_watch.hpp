// Tells when a file may have been deleted or replaced, so that an idle daemon need not keep looking.
#pragma once

#include <sys/inotify.h>

#include <filesystem>

#include "daemon/async/asio.hpp"

namespace gb {

class DeletionWatch {
 public:
  DeletionWatch(asio::io_context& io, std::function<void()> on_change)
      : events_(io), on_change_(std::move(on_change)) {}

  // Watches the file's directory. That must be done again after each change, since it may be a new one by
  // then. False if the kernel has no room for it.
  bool watch(const std::string& path) {
    if (const int made = events_.is_open() ? -1 : inotify_init1(IN_CLOEXEC | IN_NONBLOCK); made >= 0) {
      events_.assign(made);
      read_events();
    }
    const std::filesystem::path directory = std::filesystem::path(path).parent_path() / ".";
    return inotify_add_watch(events_.native_handle(), directory.c_str(),
                             IN_DELETE | IN_MOVE | IN_MOVE_SELF) >= 0;
  }
  void stop() { events_.close(); }

 private:
  void read_events() {
    events_.async_read_some(asio::buffer(space_),
                            [this](const boost::system::error_code& error, std::size_t) {
                              if (error || !events_.is_open()) return;
                              on_change_();
                              read_events();
                            });
  }

  Descriptor events_;
  std::function<void()> on_change_;
  std::array<char, 4096> space_{};
};

}  // namespace gb
