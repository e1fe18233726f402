#include "client/cli/render/terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "client/cli/render/table.hpp"
#include "proto/system/environment.hpp"

namespace gb::cli {

StatusLine::StatusLine() : visible_(isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb") {}

Millis StatusLine::elapsed() const {
  return std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start_)
      .count();
}

void StatusLine::show(std::string_view text) noexcept {
  if (!visible_ || (text.empty() && !shown_)) return;
  shown_ = !text.empty();
  // Wrapping is off meanwhile, so that a narrow terminal cuts the line and does not scroll.
  (void)std::fprintf(stderr, "\r\033[K\033[?7l%.*s\033[?7h", static_cast<int>(text.size()), text.data());
}

void ProgressBar::advance(Bytes bytes) {
  done_ += bytes;
  const Millis elapsed = line_.elapsed();
  if (elapsed < next_draw_) return;
  next_draw_ = elapsed + interval;
  constexpr std::size_t width = 30;
  line_.show(fmt::format("{} {} of {}, {}/s", bar(width, total_, {{'#', done_}}), format_bytes(done_),
                         format_bytes(total_), format_bytes(done_ / elapsed * 1000)));
}

}  // namespace gb::cli
