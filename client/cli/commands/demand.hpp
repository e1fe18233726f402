// What the commands that ask for memory share: reading --device and --wait, showing a wait, and
// reporting a refusal.
#pragma once

#include "client/cli/commands/commands.hpp"
#include "client/cli/render/terminal.hpp"
#include "client/launch/environment.hpp"
#include "client/session/session.hpp"

namespace gb::cli {

// 0 if the option was not given, and `forever` if it has no value.
Millis wait_option(const char* option, const Text& text);

// $GPUBUDGET_LIMIT for a valid limit. A bare number gets its unit, or every program would warn of it again.
launch::Variable limit_as_variable(const std::string& limit);

// `on_each` is set if devices were named, and they are then exactly those.
message::Demand demand_for(const ClientSession& session, Size size, const std::vector<std::string>& selectors,
                           Millis wait);

void show_queued(StatusLine& line, const message::Queued& queued);

// While the request waits, a terminal shows its place in the queue.
template <class Request>
Verdict<typename Request::Answer> ask_showing_wait(ClientSession& session, const Request& request) {
  StatusLine line;
  return session.ask(request, {.on_queued = std::bind_front(show_queued, std::ref(line))});
}

// Says why, with `advice` if waiting could have helped. Returns the exit code.
int report(const Refusal& refusal, std::string_view advice);

void warn_if_outside_job(const ClientSession& session);

}  // namespace gb::cli
