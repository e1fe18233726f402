// One table gives each of the daemon's options both its flag and its key in the file.
#pragma once

#include <span>
#include <string_view>

#include "daemon/config/settings.hpp"

namespace gb {

struct DaemonOption {
  const char* flag;  // the key has underscores for its dashes
  const char* value_name;
  const char* help;
  void (*set)(Settings&, const std::string&);  // throws Cause::invalid
  bool repeats = false;

  [[nodiscard]] bool is_size() const { return std::string_view(value_name) == "SIZE"; }
};

std::span<const DaemonOption> daemon_options();

// Adds a warning if `size`, a valid size that was given at `origin`, seems to have lost its unit.
void warn_of_missing_unit(Settings& settings, const std::string& origin, const std::string& size);

struct CommandLine {
  std::string config_file;
  int lifeline = -1;  // a private daemon says there that it is ready, and ends when it closes
  std::vector<std::pair<const DaemonOption*, std::string>> flags;
};

// The file, if there is one, and then the flags, which win.
// Throws Cause::bad_config for the file and Cause::invalid for a flag.
Settings load_settings(const CommandLine& command_line);

}  // namespace gb
