// The commands that print one of the daemon's reports: status and refusals.
#include <fmt/chrono.h>

#include "client/cli/commands/commands.hpp"
#include "client/cli/render/report.hpp"
#include "client/cli/render/table.hpp"
#include "client/session/session.hpp"

namespace gb::cli {
namespace {

using google::protobuf::RepeatedPtrField;
using Snapshot = pb::Snapshot;
constexpr std::size_t usual_max_rows = 15;

// The session ends before anything is printed, since printing may block.
template <class Report>
Report fetch(const Options& options, const auto& request) {
  return parse_report<Report>(ClientSession(options.socket, message::Role::observer).call(request).bytes);
}

std::string bytes_if(bool known, Bytes bytes) {
  return known ? format_bytes(bytes) : "";
}
std::string number_if(bool known, std::uint64_t number) {
  return known ? std::to_string(number) : "";
}

std::string unmanaged_of(const Snapshot::Device& device) {
  if (!device.has_unmanaged_bytes()) return "unmanaged use is not known here, so the budget alone applies";
  return fmt::format(
      "unmanaged {}{}{}", device.unmanaged_is_lower_bound() ? "at least " : "",
      format_bytes(device.unmanaged_bytes()),
      device.daemon_bytes() != 0 ? ", of which the daemon's own " + format_bytes(device.daemon_bytes()) : "");
}

std::string whereabouts(const Snapshot::Buffer& buffer) {
  if (buffer.lost()) return "LOST";
  if (!buffer.resident()) return "host";
  return buffer.spillable() ? "device" : "";
}

void print_device(const Snapshot::Device& device) {
  constexpr std::size_t bar_width = 60;
  const Bytes withheld = withheld_of(device);
  fmt::print("Device {}: {}, budget {} of {}\n  {}\n", device.index(), device.name(),
             format_bytes(device.budget_bytes()), format_bytes(device.global_bytes()),
             bar(bar_width, device.budget_bytes(),
                 {{'#', device.used_bytes()}, {'+', device.reserved_bytes()}, {'-', withheld}}));
  fmt::print("  # used {}   + reserved {}{}   . available {}\n", format_bytes(device.used_bytes()),
             format_bytes(device.reserved_bytes()),
             withheld != 0 ? "   - withheld " + format_bytes(withheld) : "",
             format_bytes(device.available_bytes()));
  fmt::print("  peak {}; {}\n", format_bytes(device.peak_bytes()), unmanaged_of(device));
  if (device.has_fault()) fmt::print("  OUT OF SERVICE: {}\n", device.fault());
  if (device.spill_limit_bytes() != 0 || device.spilled_bytes() != 0) {
    fmt::print("  spilled to the host {} of {}\n", format_bytes(device.spilled_bytes()),
               format_bytes(device.spill_limit_bytes()));
  }
}

Table process_table(const RepeatedPtrField<Snapshot::Holder>& rows, bool by_device) {
  Table table{">PID", "USER", "COMMAND", ">JOB", ">DEVICE", ">USED", ">OVERHEAD"};
  for (const Snapshot::Holder& row : rows) {
    table.add(
        {number_if(row.pid() != 0, row.pid()), row.user(), row.has_command() ? row.command() : "(unknown)",
         number_if(row.has_job(), row.job()), number_if(by_device, row.device()),
         format_bytes(row.used_bytes()), bytes_if(row.has_overhead_bytes(), row.overhead_bytes())},
        row.used_bytes());
  }
  return table;
}

Table account_table(const RepeatedPtrField<Snapshot::Account>& rows, bool by_device) {
  Table table{">JOB",  ">IN JOB",   "USER",   "NAME",  ">DEVICE",
              ">USED", ">RESERVED", ">LIMIT", ">PEAK", "GUARANTEE"};
  for (const Snapshot::Account& row : rows) {
    const bool is_job = row.has_pid();
    table.add({number_if(is_job, row.id()), number_if(row.has_parent(), row.parent()),
               is_job ? row.user() : "", row.name(), number_if(by_device, row.device()),
               format_bytes(row.used_bytes()), format_bytes(row.reserved_bytes()),
               bytes_if(row.has_limit_bytes(), row.limit_bytes()), format_bytes(row.peak_bytes()),
               row.owed_bytes() != 0 ? format_bytes(row.owed_bytes()) + " still owed" : ""},
              row.used_bytes() + row.reserved_bytes() + row.owed_bytes());
  }
  return table;
}

Table buffer_table(const Snapshot& snapshot, bool by_device) {
  Table table{"USER",      ">DEVICE",        ">SIZE",       "WHERE", ">OPEN IN PID",
              ">ATTACHED", ">ENDS WITH JOB", "SHARED WITH", "NAME"};
  for (const Snapshot::Buffer& row : snapshot.buffers()) {
    table.add({row.user(), number_if(by_device, row.device()), format_bytes(row.size_bytes()),
               whereabouts(row), number_if(row.has_open_in(), row.open_in()),
               number_if(row.attachments() != 0, row.attachments()), number_if(row.has_job(), row.job()),
               row.shared_with(), row.name().empty() ? "(no name)" : row.name()},
              row.size_bytes());
  }
  return table;
}

Table waiter_table(const Snapshot& snapshot, bool by_device) {
  Table table{">PID", "USER", "COMMAND", ">JOB", ">DEVICE", ">WANTS", "BLOCKED BY", ">WAITED", "STATE"};
  for (const Snapshot::Waiter& row : snapshot.waiters()) {
    table.add({std::to_string(row.pid()), row.user(), row.command(), std::to_string(row.job()),
               number_if(by_device, row.device()), format_bytes(row.wanted_bytes()), row.blocked_by(),
               format_time(row.waited_ms()), row.stopped() ? "stopped" : ""});
  }
  return table;
}

}  // namespace

int status(const Options& options) {
  const auto snapshot = fetch<Snapshot>(options, message::Report{});
  if (options.json) return print_json(snapshot);
  if (snapshot.has_journal_fault()) fmt::print("NOTHING IS GRANTED: {}\n", snapshot.journal_fault());
  for (const Snapshot::Device& device : snapshot.devices()) print_device(device);
  const auto section = [&](const char* title, const Table& table) {
    if (!table.empty()) fmt::print("\n{}\n{}", title, table.render(options.all ? unlimited : usual_max_rows));
  };
  const bool by_device = snapshot.devices_size() > 1;
  section("Holders", process_table(snapshot.holders(), by_device));
  section("Jobs", account_table(snapshot.jobs(), by_device));
  section("Waiting", waiter_table(snapshot, by_device));
  section("Buffers", buffer_table(snapshot, by_device));
  section("Users", account_table(snapshot.users(), by_device));
  section("Groups", account_table(snapshot.groups(), by_device));
  section("Unmanaged", process_table(snapshot.unmanaged(), by_device));
  return 0;
}

int refusals(const Options& options) {
  const auto log = fetch<pb::RefusalLog>(options, message::Refusals{});
  if (options.json) return print_json(log);
  for (const pb::RefusalRecord& record : log.refusals()) {
    const auto seconds = static_cast<std::time_t>(record.time_ms() / 1000);
    std::tm local{};
    localtime_r(&seconds, &local);
    fmt::print("{:%F %T}  {} (pid {}, user {}, job {})\n  {}\n", local, record.command(), record.pid(),
               record.user(), record.job(), record.message());
  }
  if (log.total() == 0) fmt::print("nothing has been refused since the daemon started\n");
  if (log.total() > static_cast<std::uint64_t>(log.refusals_size()))
    fmt::print("these are the last {} of {}\n", log.refusals_size(), log.total());
  return 0;
}

}  // namespace gb::cli
