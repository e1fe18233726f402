// Reads the TOML configuration. Every error is Cause::bad_config, and begins "FILE:LINE: ".
#pragma once

#include <string_view>

#include "daemon/config/settings.hpp"

namespace gb {

constexpr Bytes max_config_bytes = 4 * mib;

Settings read_settings_file(const std::string& path);
Settings parse_settings(std::string_view text, const std::string& path);

}  // namespace gb
