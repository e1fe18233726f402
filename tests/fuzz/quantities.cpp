// Sizes and times, one to a line. Each is refused in words that are safe to print, or means what floating
// point says that it means, and can be written and read again.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "proto/model/error.hpp"
#include "proto/model/quantity.hpp"
#include "proto/model/text.hpp"
#include "tests/fuzz/targets.hpp"

namespace gb::fuzz {
namespace {

using Units = std::map<std::string, double>;

Units size_units() {
  Units units{{"", 1}, {"b", 1}, {"byte", 1}, {"bytes", 1}, {"%", 1e4}};
  double power = 0;
  for (const std::string prefix : {"k", "m", "g", "t", "p", "e"}) {
    units[prefix] = units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, ++power);
    units[prefix + "b"] = std::pow(1000, power);
  }
  return units;
}

Units time_units() {
  Units units{{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"d", 864e5}, {"w", 6048e5}};
  const Units words{{"msec", 1},     {"millisecond", 1}, {"sec", 1e3},   {"second", 1e3}, {"min", 6e4},
                    {"minute", 6e4}, {"hr", 36e5},       {"hour", 36e5}, {"day", 864e5},  {"week", 6048e5}};
  for (const auto& [word, millis] : words) units[word] = units[word + "s"] = millis;
  return units;
}

template <class Parse>
auto attempt(Parse parse, std::string_view text) -> std::optional<decltype(parse(text))> {
  try {
    return parse(text);
  } catch (const Error& error) {
    require(error.cause() == Cause::invalid, "a bad quantity is refused as such");
    require(printable(error.what()) == error.what(), "the reason is safe to print");
    return std::nullopt;
  }
}

bool is_near(std::uint64_t value, double expected, double tolerance) {
  return std::abs(static_cast<double>(value) - expected) <= 2 + expected * tolerance;
}

void check_meaning(std::string_view text, const Units& units, std::uint64_t value) {
  text = trim(text);
  double number = 0;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  // Times of several parts, and spaces beyond ASCII, are left to the unit tests.
  if (std::any_of(end, text.end(), [](unsigned char c) { return (c >= '0' && c <= '9') || c > 127; })) return;
  const auto unit = units.find(lower_case(trim({end, text.end()})));
  require(unit != units.end(), "only known units are accepted");
  require(is_near(value, number * unit->second, 1e-12), "a quantity means what it says");
}

void check_size(std::string_view text) {
  static const Units units = size_units();
  const std::optional<Size> size = attempt(parse_size, text);
  if (!size) return;
  check_meaning(text, units, size->bytes + size->millionths);
  require(attempt(parse_limit, text) == size, "a size is a limit");
  require(size->millionths == 0 || size->of(gib) <= gib, "a share is no more than the whole");
  const std::optional<Size> again = attempt(parse_size, format_bytes(size->bytes));
  require(again ? is_near(again->bytes, static_cast<double>(size->bytes), 0.05)
                : size->bytes > unlimited / 100 * 99,
          "a size is written to within its last digit");
}

void check_time(std::string_view text) {
  static const Units units = time_units();
  const std::optional<Millis> time = attempt(parse_time, text);
  if (!time) return;
  check_meaning(text, units, *time);
  require((format_time(*time) == "0s") == (*time == 0), "only no time is written as none");
}

}  // namespace

void fuzz_quantities(std::string_view input) {
  for (const std::string_view line : split(input, '\n')) {
    check_size(line);
    check_time(line);
    require(attempt([](std::string_view text) { return parse_count(text, "a count"); }, line) != 0U,
            "no count is 0");
  }
}

}  // namespace gb::fuzz
