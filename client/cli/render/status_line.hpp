// A line of progress on standard error, which only a terminal gets. It is written over, and wiped at the end.
#pragma once

#include <unistd.h>

#include <cstdio>

#include "client/session/channel.hpp"
#include "proto/system/environment.hpp"

namespace gb::cli {

class StatusLine {
 public:
  StatusLine() = default;
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { show(""); }

  static bool is_visible() { return isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb"; }
  [[nodiscard]] Millis elapsed() const { return steady_millis() - start_; }

  void show(std::string_view text) noexcept {
    if ((text.empty() && !shown_) || !is_visible()) return;
    shown_ = !text.empty();
    // Wrapping is off meanwhile, so that a narrow terminal cuts the line and does not scroll.
    (void)std::fprintf(stderr, "\r\033[K\033[?7l%.*s\033[?7h", static_cast<int>(text.size()), text.data());
  }

 private:
  Millis start_ = steady_millis();
  bool shown_ = false;
};

}  // namespace gb::cli
