// Messages for the user from the client's side.
#pragma once

#include <cstdio>

#include "proto/model/error.hpp"
#include "proto/model/quantity.hpp"

namespace gb {

// Prints "gpubudget: <message>" on standard error.
inline void say(std::string_view message) noexcept {
  (void)std::fprintf(stderr, "gpubudget: %.*s\n", static_cast<int>(message.size()), message.data());
}

// Parses the value of a flag or a variable. Errors name that `origin`, and so does the warning about a size
// that seems to have lost its unit.
template <class Value>
Value parse_given(const std::string& origin, const std::string& text, Value (*parse)(std::string_view)) try {
  const Value value = parse(text);
  if (const std::string warning = std::is_same_v<Value, Size> ? missing_unit_warning(text) : "";
      !warning.empty())
    say("warning: " + origin + ": " + warning);
  return value;
} catch (const Error& error) {
  throw Error(error.cause(), origin + ": " + error.what());
}

}  // namespace gb
