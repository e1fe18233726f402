#include <fmt/chrono.h>
#include <fmt/format.h>

#include "client/cli/commands/commands.hpp"
#include "client/cli/render/json.hpp"
#include "client/cli/render/report.hpp"
#include "client/session/session.hpp"

namespace gb::cli {

int refusals(const std::string& socket, const ReportOptions& options) {
  const auto log = parse_report<pb::RefusalLog>(
      ClientSession(socket, message::Role::observer).call(message::Refusals{}).bytes);
  if (options.json) {
    fmt::print("{}", to_json(log));
    return 0;
  }
  for (const pb::RefusalRecord& record : log.refusals()) {
    fmt::print("{:%F %T}  {} (pid {}, user {}, job {})\n  {}\n",
               fmt::localtime(static_cast<std::time_t>(record.time_ms() / 1000)), record.command(),
               record.pid(), record.user(), record.job(), record.message());
  }
  if (log.total() == 0) fmt::print("nothing has been refused since the daemon started\n");
  if (log.total() > static_cast<std::uint64_t>(log.refusals_size()))
    fmt::print("these are the last {} of {}\n", log.refusals_size(), log.total());
  return 0;
}

}  // namespace gb::cli
