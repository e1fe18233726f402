// What `alloc` and `run` share: reading --device and --wait, showing a wait, and telling of a refusal.
#pragma once

#include "client/cli/commands.hpp"
#include "client/cli/terminal.hpp"
#include "client/session/session.hpp"

namespace gb::cli {

// Errors name the option.
Size size_option(const char* option, const std::string& text, Size (*parse)(std::string_view) = parse_size);
Millis wait_option(const char* option, const Text& text);

// `on_each` is set if devices were named, and they are then exactly those.
message::Demand demand_for(const ClientSession& session, Size size, const std::vector<std::string>& selectors,
                           Millis wait);

WaitOptions showing_on(StatusLine& line);

// Says why, with `advice` if waiting could have helped. Returns the exit code.
int report(const Refusal& refusal, std::string_view advice);

void warn_if_outside_job(const ClientSession& session);

}  // namespace gb::cli
