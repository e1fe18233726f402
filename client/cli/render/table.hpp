// Text laid out in columns and bars.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "proto/model/quantity.hpp"

namespace gb::cli {

class Table {
 public:
  // A heading that starts with '>' is aligned to the right, and so is its column.
  Table(std::initializer_list<std::string> headings) : rows_{headings} {}

  // The cells must be printable. Rows with a greater `rank` come first.
  void add(std::vector<std::string> cells, Bytes rank = 0);
  [[nodiscard]] bool empty() const { return ranks_.empty(); }
  // A column with nothing in it is left out, and so are the rows beyond `max_rows`, which are counted.
  [[nodiscard]] std::string render(std::size_t max_rows = unlimited) const;

 private:
  std::vector<std::vector<std::string>> rows_;
  std::vector<Bytes> ranks_;
};

struct BarPart {
  char mark;
  Bytes bytes;
};

// "[###++.....]". A part that is not zero always shows.
std::string bar(std::size_t width, Bytes whole, std::initializer_list<BarPart> parts);

}  // namespace gb::cli
