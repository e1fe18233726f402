// What the command line says on standard error: messages, and a line of progress that only a terminal gets.
#pragma once

#include "client/session/channel.hpp"
#include "proto/system/diagnostics.hpp"

namespace gb::cli {

// A line that is written over, and wiped at the end.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { show(""); }

  [[nodiscard]] bool is_visible() const { return visible_; }
  [[nodiscard]] Millis elapsed() const { return steady_millis() - start_; }
  void show(std::string_view text) noexcept;

 private:
  Millis start_ = steady_millis();
  bool visible_;
  bool shown_ = false;
};

// It appears only once a transfer has proved to be long.
class ProgressBar {
 public:
  explicit ProgressBar(Bytes total) : total_(total) {}
  void advance(Bytes bytes);

 private:
  static constexpr Millis interval = 200;
  StatusLine line_;
  Bytes total_;
  Bytes done_ = 0;
  Millis next_draw_ = interval;
};

}  // namespace gb::cli
