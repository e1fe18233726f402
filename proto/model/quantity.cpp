#include "proto/model/quantity.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

using Wide = __uint128_t;
constexpr std::uint64_t million = 1'000'000;
constexpr Millis second = 1000;
constexpr Millis minute = 60 * second;
constexpr Millis hour = 60 * minute;

// A decimal number and the unit behind it.
class Quantity {
 public:
  Quantity(std::string_view text, const char* noun, const char* examples)
      : text_(text), noun_(noun), examples_(examples) {
    std::string_view rest = trim(text);
    if (rest.starts_with('-')) reject("it cannot be negative");
    bool any_digit = false;
    bool in_fraction = false;
    for (; !rest.empty(); rest.remove_prefix(1)) {
      const char c = rest.front();
      if (c == '.' && !in_fraction) {
        in_fraction = true;
        continue;
      }
      if (c < '0' || c > '9') break;
      any_digit = true;
      if (!in_fraction) {
        whole_ = whole_ * 10 + static_cast<unsigned>(c - '0');
        if (whole_ > unlimited) reject("it is too large");
      } else if (scale_ < Wide{million} * million * million) {
        fraction_ = fraction_ * 10 + static_cast<unsigned>(c - '0');
        scale_ *= 10;
      }
    }
    if (!any_digit) reject("it must start with a number");
    if (rest.starts_with(',')) reject("write it without a comma");
    unit_ = lower_case(trim(rest));
  }

  [[nodiscard]] const std::string& unit() const { return unit_; }
  [[nodiscard]] bool has_fraction() const { return fraction_ != 0; }

  [[nodiscard]] std::uint64_t times(std::uint64_t factor) const {
    const Wide product = whole_ * factor + fraction_ * factor / scale_;
    if (product > unlimited) reject("it is too large");
    if (product == 0 && has_fraction()) reject("it is too small");
    return static_cast<std::uint64_t>(product);
  }

  [[noreturn]] void reject(const std::string& why) const {
    throw Error(Cause::invalid,
                quote(text_) + " is not a " + noun_ + ": " + why + " (try " + examples_ + ")");
  }

 private:
  std::string_view text_;
  const char* noun_;
  const char* examples_;
  Wide whole_ = 0;
  Wide fraction_ = 0;
  Wide scale_ = 1;
  std::string unit_;
};

std::optional<Bytes> bytes_per(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = std::string_view("kmgtpe").find(unit.front());
  const std::string_view suffix = unit.substr(1);
  const bool binary = suffix.empty() || suffix == "i" || suffix == "ib";
  if (power == std::string_view::npos || (!binary && suffix != "b")) return std::nullopt;
  Bytes factor = 1;
  for (std::size_t i = 0; i <= power; ++i) factor *= binary ? kib : 1000;
  return factor;
}

std::string two_digits(std::uint64_t number) {
  return (number < 10 ? "0" : "") + std::to_string(number);
}

}  // namespace

Bytes Size::of(Bytes whole) const {
  if (millionths == 0) return bytes;
  return static_cast<Bytes>(Wide{whole} * std::min(millionths, million) / million);
}

Size parse_size(std::string_view text) {
  const Quantity quantity(text, "size", "512M, 1.5GiB, 4GB or 25%");
  if (quantity.unit() == "%") {
    const std::uint64_t millionths = quantity.times(million / 100);
    if (millionths > million) quantity.reject("it is more than 100%");
    return {.millionths = millionths};
  }
  const std::optional<Bytes> factor = bytes_per(quantity.unit());
  if (!factor) quantity.reject("the unit " + quote(quantity.unit()) + " is unknown");
  if (*factor == 1 && quantity.has_fraction()) quantity.reject("a fraction needs a unit");
  return {.bytes = quantity.times(*factor)};
}

Size parse_limit(std::string_view text) {
  return lower_case(trim(text)) == "none" ? Size{.bytes = unlimited} : parse_size(text);
}

Millis parse_time(std::string_view text) {
  const Quantity quantity(text, "time", "500ms, 30s, 5m or 2h");
  const std::string& unit = quantity.unit();
  if (unit == "ms") return quantity.times(1);
  if (unit.empty() || unit == "s") return quantity.times(second);
  if (unit == "m" || unit == "min") return quantity.times(minute);
  if (unit == "h") return quantity.times(hour);
  if (unit == "d") return quantity.times(24 * hour);
  quantity.reject("the unit " + quote(unit) + " is unknown");
}

std::uint64_t parse_count(std::string_view text, const char* what) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count == 0) {
    throw Error(Cause::invalid, quote(text) + " is not " + what + ": it must be a whole number from 1");
  }
  return count;
}

std::string format_bytes(Bytes bytes) {
  if (bytes < kib) return std::to_string(bytes) + " B";
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  for (std::size_t i = 0;; ++i) {
    const Wide unit = Wide{kib} << (10 * i);
    const auto tenths = static_cast<std::uint64_t>((Wide{bytes} * 10 + unit / 2) / unit);
    if (tenths < 10 * kib) {
      return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " " + units.at(i);
    }
  }
}

std::string format_time(Millis time) {
  if (time != 0 && time < second) return std::to_string(time) + "ms";
  if (time < minute) return std::to_string(time / second) + "s";
  if (time < hour) return std::to_string(time / minute) + "m" + two_digits(time % minute / second) + "s";
  return std::to_string(time / hour) + "h" + two_digits(time % hour / minute) + "m";
}

}  // namespace gb
