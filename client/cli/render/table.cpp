#include "client/cli/render/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace gb::cli {
namespace {

// In terminal cells, which fmt knows and tells only by how much it pads.
std::size_t width_of(std::string_view text) {
  return 2 * text.size() - fmt::formatted_size("{:<{}}", text, text.size());
}

}  // namespace

std::string Table::render(std::size_t max_rows) const {
  const std::size_t count = std::min(rows_.size(), max_rows);
  const auto shown = rows_ | std::views::values | std::views::take(count);
  std::vector<std::string> lines(count + 1);
  for (std::size_t column = 0; column < headings_.size(); ++column) {
    std::string_view heading = headings_[column];
    const bool to_right = heading.starts_with('>');
    heading.remove_prefix(to_right ? 1 : 0);
    std::size_t width = 0;
    for (const auto& row : shown) width = std::max(width, width_of(row.at(column)));
    if (width == 0) continue;
    constexpr std::size_t max_width = 40;  // one long name must not push every row aside
    width = std::min(std::max(width, heading.size()), max_width);
    const auto padded = [&](std::string_view cell) {
      return to_right ? fmt::format("  {:>{}}", cell, width) : fmt::format("  {:<{}}", cell, width);
    };
    lines[0] += padded(heading);
    for (std::size_t line = 1; const auto& row : shown) lines[line++] += padded(row[column]);
  }
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  if (count < rows_.size()) text += fmt::format("  and {} more (--all lists them)\n", rows_.size() - count);
  return text;
}

std::string bar(std::size_t width, Bytes whole, std::initializer_list<std::pair<char, Bytes>> parts) {
  std::string cells;
  __uint128_t sum = 0;
  for (const auto& [mark, bytes] : parts) {
    if (bytes == 0 || whole == 0) continue;
    sum += bytes;
    const auto end =
        static_cast<std::size_t>(std::min<__uint128_t>((sum * width + whole / 2) / whole, width));
    cells.resize(std::max(end, cells.size() + 1), mark);
  }
  cells.resize(width, '.');
  return "[" + cells + "]";
}

}  // namespace gb::cli
