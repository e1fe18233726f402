// Messages for the user from the client's side.
#pragma once

#include <cstdio>
#include <string_view>

namespace gb {

// Prints "gpubudget: <message>" on standard error.
inline void say(std::string_view message) noexcept {
  (void)std::fprintf(stderr, "gpubudget: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace gb
