// Reads the TOML configuration. Every error is Cause::bad_config, and begins "FILE:LINE: ".
#pragma once

#include <string_view>

#include "daemon/config/settings.hpp"

namespace gb {

constexpr Bytes max_config_bytes = 4 * mib;
// The most parts that a dotted key may have, and the most brackets and braces that may be open at once.
constexpr std::size_t max_config_nesting = 16;

Settings parse_settings(std::string_view text, const std::string& path);

}  // namespace gb
