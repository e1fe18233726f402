// The terminal, for as long as `top` has it. This is all of ncurses that the rest of it sees.
#pragma once

#include <memory>
#include <optional>

#include "client/cli/top/view.hpp"

// SCREEN and WINDOW, without the macros that come with them.
struct screen;   // NOLINT(readability-identifier-naming)
struct _win_st;  // NOLINT(readability-identifier-naming, bugprone-reserved-identifier)

namespace gb::cli {

enum class Key : std::uint8_t {
  other,  // a resize too
  quit,
  sort_left,
  sort_right,
  reverse,
  next_device,
  up,
  down,
  page_up,
  page_down,
  home,
  end,
};

class Screen {
 public:
  // Throws Cause::invalid unless standard input and output are a terminal that can be drawn on.
  Screen();

  [[nodiscard]] Extent extent() const;
  void show(const Lines& lines) const;
  // Does not wait.
  [[nodiscard]] std::optional<Key> next_key() const;

 private:
  struct End {
    void operator()(screen* terminal) const;
  };

  std::unique_ptr<screen, End> terminal_;
  _win_st* window_ = nullptr;
  bool has_colour_ = false;
};

}  // namespace gb::cli
