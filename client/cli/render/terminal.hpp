// What the command line says on standard error: messages, and a line of progress that only a terminal gets.
#pragma once

#include <chrono>
#include <string_view>

#include "proto/model/quantity.hpp"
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
  [[nodiscard]] Millis elapsed() const;
  void show(std::string_view text) noexcept;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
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
