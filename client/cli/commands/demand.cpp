#include "client/cli/commands/demand.hpp"

#include <fmt/format.h>

#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"

namespace gb::cli {
namespace {

template <class Parse>
auto parse_option(const char* option, const std::string& text, Parse parse) {
  try {
    return parse(text);
  } catch (const Error& error) {
    throw Error(error.cause(), fmt::format("{}: {}", option, error.what()));
  }
}

}  // namespace

Size size_option(const char* option, const std::string& text, Size (*parse)(std::string_view)) {
  const Size size = parse_option(option, text, parse);
  if (const std::string warning = missing_unit_warning(text); !warning.empty())
    say(fmt::format("warning: {}: {}", option, warning));
  return size;
}

launch::Variable limit_as_variable(const std::string& limit) {
  return {limit_variable, fmt::format("{}{}", trim(limit), missing_unit_warning(limit).empty() ? "" : "B")};
}

Millis wait_option(const char* option, const Text& text) {
  if (!text) return 0;
  return *text == bare_flag ? forever : parse_option(option, *text, parse_time);
}

message::Demand demand_for(const ClientSession& session, Size size, const std::vector<std::string>& selectors,
                           Millis wait) {
  const bool is_auto =
      std::ranges::any_of(selectors, [](const std::string& text) { return lower_case(text) == "auto"; });
  if (is_auto && selectors.size() > 1)
    throw Error(Cause::invalid, "--device auto cannot be combined with other devices");
  const bool named = !is_auto && !selectors.empty();
  return {.size = size,
          .devices = named ? select_devices(session.welcome().devices, selectors) : session.usable_devices(),
          .on_each = named,
          .wait = wait,
          .progress = wait != 0 && StatusLine().is_visible()};
}

WaitOptions showing_on(StatusLine& line) {
  return {.on_queued = [&line](const message::Queued& queued) {
    const Refusal& obstacle = queued.obstacle;
    std::string text = fmt::format("waiting {}, place {} in the queue: {} on device {}, for room in {}",
                                   format_time(line.elapsed() / 1000 * 1000), queued.place,
                                   format_bytes(obstacle.wanted_bytes), obstacle.device,
                                   describe_limit(obstacle.limit, obstacle.owner));
    if (!obstacle.holders.empty())
      text += fmt::format("; {} has {}", obstacle.holders[0].name, format_bytes(obstacle.holders[0].bytes));
    line.show(text);
  }};
}

int report(const Refusal& refusal, std::string_view advice) {
  const bool could_wait = refusal.reason == Reason::no_room || refusal.reason == Reason::behind_queue;
  say(describe(refusal) + (could_wait && !advice.empty() ? fmt::format("\n  {}", advice) : ""));
  return exit_code::refused;
}

void warn_if_outside_job(const ClientSession& session) {
  if (const std::string& warning = session.welcome().warning; !warning.empty())
    say("warning: " + warning + ", so this is a job of its own");
}

}  // namespace gb::cli
