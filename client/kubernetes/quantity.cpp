#include "client/kubernetes/quantity.hpp"

#include <algorithm>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb::kubernetes {
namespace {

// It holds 19 digits times 2^60.
using Wide = __uint128_t;
constexpr std::size_t max_digits = 19;
constexpr Wide max_quantity = std::numeric_limits<std::int64_t>::max();

struct Scale {
  unsigned power_of_two = 0;
  int power_of_ten = 0;
};

std::optional<Scale> scale_of(std::string_view suffix) {
  if (suffix.empty()) return Scale{};
  if (const std::size_t rank = std::string_view("KMGTPE").find(suffix[0]);
      rank != std::string_view::npos && suffix.substr(1) == "i")
    return Scale{.power_of_two = 10 * static_cast<unsigned>(rank + 1)};
  if (const std::size_t rank = std::string_view("numkMGTPE").find(suffix[0]);
      rank != std::string_view::npos && suffix.size() == 1)
    return Scale{.power_of_ten = 3 * (static_cast<int>(rank) - (rank < 3 ? 3 : 2))};
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  const bool has_plus = suffix.size() > 2 && suffix[1] == '+' && suffix[2] != '-';
  const std::optional<std::int16_t> exponent = parse_number<std::int16_t>(suffix.substr(has_plus ? 2 : 1));
  return exponent ? std::optional(Scale{.power_of_ten = *exponent}) : std::nullopt;
}

}  // namespace

Bytes parse_quantity(std::string_view text) {
  const auto bad = [&](const char* why) { return Error(Cause::invalid, quote(text) + why); };
  if (text.starts_with('-')) throw bad(" is negative");
  const std::string_view rest = text.substr(text.starts_with('+') ? 1 : 0);
  std::string digits(rest.substr(0, rest.find_first_not_of("0123456789.")));
  const std::optional<Scale> scale = scale_of(rest.substr(digits.size()));
  std::size_t decimals = 0;
  if (const std::size_t point = digits.find('.'); point != std::string::npos)
    decimals = digits.erase(point, 1).size() - point;
  if (digits.size() > max_digits) throw bad(" has more than 19 digits");
  const std::optional<std::uint64_t> number = parse_number<std::uint64_t>(digits);
  if (!scale || !number) throw bad(" is not a quantity such as 4Gi or 500M");

  Wide value = Wide{*number} << scale->power_of_two;
  int exponent = scale->power_of_ten - static_cast<int>(decimals);
  for (; exponent < 0; ++exponent) value = (value + 9) / 10;
  for (; exponent > 0 && value <= max_quantity; --exponent) value *= 10;
  if (value > max_quantity) throw bad(" is too large");
  return static_cast<Bytes>(value);
}

}  // namespace gb::kubernetes
