// What the commands that ask for memory share: reading sizes, --device and --wait, showing a wait, and
// reporting a refusal.
#pragma once

#include "client/cli/commands/commands.hpp"
#include "client/cli/render/terminal.hpp"
#include "client/launch/environment.hpp"
#include "client/session/session.hpp"

namespace gb::cli {

// Errors name the option, and so does the warning about a size that seems to have lost its unit.
Size size_option(const char* option, const std::string& text, Size (*parse)(std::string_view) = parse_size);
Millis wait_option(const char* option, const Text& text);

// $GPUBUDGET_LIMIT for a valid limit. A bare number gets its unit, or every program would warn of it again.
launch::Variable limit_as_variable(const std::string& limit);

// `on_each` is set if devices were named, and they are then exactly those.
message::Demand demand_for(const ClientSession& session, Size size, const std::vector<std::string>& selectors,
                           Millis wait);

WaitOptions showing_on(StatusLine& line);

// Says why, with `advice` if waiting could have helped. Returns the exit code.
int report(const Refusal& refusal, std::string_view advice);

void warn_if_outside_job(const ClientSession& session);

}  // namespace gb::cli
