#include "client/cli/top/line.hpp"

#include <langinfo.h>

#include <algorithm>
#include <bit>
#include <cwchar>

namespace gb::cli {
namespace {

struct Glyph {
  std::string_view text;
  std::size_t cells;
};

// Takes the first character off `text`, which is UTF-8 whatever the locale is.
Glyph take_glyph(std::string_view& text) {
  const int length = std::max(1, std::countl_one(static_cast<unsigned char>(text.front())));
  const std::string_view bytes = text.substr(0, length);
  text.remove_prefix(bytes.size());
  wchar_t wide = 0;
  std::mbstate_t state{};
  // NOLINTBEGIN(concurrency-mt-unsafe): the state is our own
  const bool is_known = (length == 1 || has_unicode()) &&
                        std::mbrtowc(&wide, bytes.data(), bytes.size(), &state) == bytes.size();
  // NOLINTEND(concurrency-mt-unsafe)
  const int cells = is_known ? wcwidth(wide) : -1;
  return cells >= 0 ? Glyph{bytes, static_cast<std::size_t>(cells)} : Glyph{"?", 1};
}

// The text as the locale can show it, in at most `width` cells.
std::string fit(std::string_view text, std::size_t width) {
  if (width == 0) return "";
  const bool is_cut = cells_of(text) > width;
  std::string kept;
  for (std::size_t left = is_cut ? width - 1 : width; !text.empty();) {
    const Glyph glyph = take_glyph(text);
    if (glyph.cells > left) break;
    kept += glyph.text;
    left -= glyph.cells;
  }
  if (is_cut) kept += has_unicode() ? "…" : "~";
  return kept;
}

}  // namespace

bool has_unicode() {
  return std::string_view(nl_langinfo(CODESET)) == "UTF-8";  // NOLINT(concurrency-mt-unsafe): one thread
}

std::size_t cells_of(std::string_view text) {
  std::size_t cells = 0;
  while (!text.empty()) cells += take_glyph(text).cells;
  return cells;
}

Line& Line::add(std::string_view text, Style style) {
  const std::string kept = fit(text, room_);
  if (spans_.empty() || spans_.back().style != style) spans_.push_back({"", style});
  spans_.back().text += kept;
  room_ -= cells_of(kept);
  return *this;
}

Line& Line::add_left(std::size_t width, std::string_view text, Style style) {
  width = std::min(width, room_);
  const std::string kept = fit(text, width);
  return add(kept + std::string(width - cells_of(kept), ' '), style);
}

Line& Line::add_right(std::size_t width, std::string_view text, Style style) {
  const std::size_t cells = std::min(cells_of(text), width);
  return add_left(width - cells, "", style).add_left(cells, text, style);
}

Line& Line::add_if_room(std::string_view text, Style style) {
  return cells_of(text) <= room_ ? add(text, style) : *this;
}

void Line::restyle(Style style) {
  for (Span& span : spans_) span.style = style;
}

}  // namespace gb::cli
