// Text laid out in columns and bars.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "proto/model/quantity.hpp"

namespace gb::cli {

class Table {
 public:
  // A heading that starts with '>' is aligned to the right, and so is its column.
  Table(std::initializer_list<std::string> headings) : headings_(headings) {}

  // The cells must be printable. Rows with a greater `rank` come first.
  void add(std::vector<std::string> cells, Bytes rank = 0) { rows_.emplace(rank, std::move(cells)); }
  [[nodiscard]] bool empty() const { return rows_.empty(); }
  // A column with nothing in it is left out, and so are the rows beyond `max_rows`, which are counted.
  [[nodiscard]] std::string render(std::size_t max_rows = unlimited) const;

 private:
  std::vector<std::string> headings_;
  std::multimap<Bytes, std::vector<std::string>, std::greater<>> rows_;
};

// "[###++.....]". Each part is a mark and a size, and one that is not zero always shows.
std::string bar(std::size_t width, Bytes whole, std::initializer_list<std::pair<char, Bytes>> parts);

}  // namespace gb::cli
