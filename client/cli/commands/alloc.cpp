#include <fmt/format.h>

#include "client/cli/commands/demand.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"
#include "proto/system/names.hpp"

namespace gb::cli {
namespace {

void share_with(const std::string& whom, message::Allocate& request) {
  constexpr std::string_view prefix = "group:";
  if (whom == "all") {
    request.share_with_all = true;
  } else if (whom.starts_with(prefix)) {
    request.share_with_gid = find_gid(whom.substr(prefix.size()));
    if (!request.share_with_gid)
      throw Error(Cause::invalid, "--share: there is no group " + quote(whom.substr(prefix.size())));
  } else {
    throw Error(Cause::invalid, "--share takes all or group:NAME, not " + quote(whom));
  }
}

message::Lifetime lifetime_of(const std::string& text) {
  if (text == "free") return message::Lifetime::kept;
  if (text != "job") throw Error(Cause::invalid, "--lifetime takes free or job, not " + quote(text));
  if (environment(job_variable).empty())
    throw Error(Cause::invalid, "--lifetime job works only inside `gpubudget run`");
  return message::Lifetime::job;
}

}  // namespace

int alloc(const std::string& socket, const AllocOptions& options) {
  const Size size = parse_size(options.size);
  // A buffer of a few KiB is of some use, unlike a limit of that size.
  if (const std::string warning = missing_unit_warning(options.size, kib); !warning.empty())
    say("warning: " + warning);
  const Millis wait = wait_option("--wait", options.wait);
  message::Allocate request{.name = options.name,
                            .lifetime = lifetime_of(options.lifetime),
                            .exist_ok = options.exist_ok,
                            .spillable = options.spillable};
  if (options.share) share_with(*options.share, request);

  ClientSession session(socket, message::Role::holder);
  if (request.lifetime == message::Lifetime::job && !session.welcome().warning.empty()) {
    throw Error(Cause::invalid, "--lifetime job: " + session.welcome().warning);
  }
  warn_if_outside_job(session);
  request.demand = demand_for(session, size, options.devices, wait);
  StatusLine line;
  auto verdict = session.ask(request, showing_on(line));
  line.show("");
  if (!verdict) return report(verdict.refusal(), "add --wait to queue for it");
  fmt::print("{} {}: {} on device {}\n", verdict->existed ? "found" : "allocated", quote(options.name),
             format_bytes(verdict->size), verdict->device);
  return 0;
}

}  // namespace gb::cli
