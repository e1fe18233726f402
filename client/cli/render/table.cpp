#include "client/cli/render/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <tuple>

namespace gb::cli {
namespace {

// In terminal cells, which fmt knows and tells only by how much it pads.
std::size_t width_of(std::string_view text) {
  return 2 * text.size() - fmt::formatted_size("{:<{}}", text, text.size());
}

}  // namespace

void Table::add(std::vector<std::string> cells, Bytes rank) {
  rows_.push_back(std::move(cells));
  ranks_.push_back(rank);
}

std::string Table::render(std::size_t max_rows) const {
  std::vector<std::size_t> shown(ranks_.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::sort(
      shown, [&](std::size_t a, std::size_t b) { return std::tie(ranks_[b], a) < std::tie(ranks_[a], b); });
  shown.resize(std::min(shown.size(), max_rows));

  std::vector<std::string> lines(shown.size() + 1);
  for (std::size_t column = 0; column < rows_[0].size(); ++column) {
    std::string_view heading = rows_[0][column];
    const bool to_right = heading.starts_with('>');
    heading.remove_prefix(to_right ? 1 : 0);
    std::size_t width = 0;
    for (const std::size_t row : shown) width = std::max(width, width_of(rows_[row + 1].at(column)));
    if (width == 0) continue;
    constexpr std::size_t max_width = 40;  // one long name must not push every row aside
    width = std::min(std::max(width, heading.size()), max_width);
    for (std::size_t line = 0; line < lines.size(); ++line) {
      const std::string_view cell = line == 0 ? heading : rows_[shown[line - 1] + 1][column];
      lines[line] += to_right ? fmt::format("  {:>{}}", cell, width) : fmt::format("  {:<{}}", cell, width);
    }
  }
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  if (shown.size() < ranks_.size())
    text += fmt::format("  and {} more (--all lists them)\n", ranks_.size() - shown.size());
  return text;
}

std::string bar(std::size_t width, Bytes whole, std::initializer_list<BarPart> parts) {
  std::string cells;
  __uint128_t sum = 0;
  for (const BarPart& part : parts) {
    if (part.bytes == 0 || whole == 0) continue;
    sum += part.bytes;
    const auto end =
        static_cast<std::size_t>(std::min<__uint128_t>((sum * width + whole / 2) / whole, width));
    cells.resize(std::max(end, cells.size() + 1), part.mark);
  }
  cells.resize(width, '.');
  return "[" + cells + "]";
}

}  // namespace gb::cli
