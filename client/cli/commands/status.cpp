#include <fmt/format.h>

#include "client/cli/commands/commands.hpp"
#include "client/cli/render/json.hpp"
#include "client/cli/render/report.hpp"
#include "client/cli/render/table.hpp"
#include "client/session/session.hpp"

namespace gb::cli {
namespace {

using Snapshot = pb::Snapshot;
constexpr std::size_t usual_max_rows = 15;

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

class Sections {
 public:
  Sections(const Snapshot& snapshot, std::size_t max_rows)
      : many_devices_(snapshot.devices_size() > 1), max_rows_(max_rows) {}

  void processes(const char* title, const google::protobuf::RepeatedPtrField<Snapshot::Holder>& rows) const {
    Table table{">PID", "USER", "COMMAND", ">JOB", ">DEVICE", ">USED", ">OVERHEAD"};
    for (const Snapshot::Holder& row : rows) {
      table.add(
          {number_if(row.pid() != 0, row.pid()), row.user(), row.has_command() ? row.command() : "(unknown)",
           number_if(row.has_job(), row.job()), device(row), format_bytes(row.used_bytes()),
           bytes_if(row.has_overhead_bytes(), row.overhead_bytes())},
          row.used_bytes());
    }
    print(title, table);
  }

  void accounts(const char* title, const google::protobuf::RepeatedPtrField<Snapshot::Account>& rows) const {
    Table table{">JOB",  ">IN JOB",   "USER",   "NAME",  ">DEVICE",
                ">USED", ">RESERVED", ">LIMIT", ">PEAK", "GUARANTEE"};
    for (const Snapshot::Account& row : rows) {
      const bool is_job = row.has_pid();
      table.add(
          {number_if(is_job, row.id()), number_if(row.has_parent(), row.parent()), is_job ? row.user() : "",
           row.name(), device(row), format_bytes(row.used_bytes()), format_bytes(row.reserved_bytes()),
           bytes_if(row.has_limit_bytes(), row.limit_bytes()), format_bytes(row.peak_bytes()),
           row.owed_bytes() != 0 ? format_bytes(row.owed_bytes()) + " still owed" : ""},
          row.used_bytes() + row.reserved_bytes() + row.owed_bytes());
    }
    print(title, table);
  }

  void buffers(const Snapshot& snapshot) const {
    Table table{"USER",      ">DEVICE",        ">SIZE",       "WHERE", ">OPEN IN PID",
                ">ATTACHED", ">ENDS WITH JOB", "SHARED WITH", "NAME"};
    for (const Snapshot::Buffer& row : snapshot.buffers()) {
      table.add({row.user(), device(row), format_bytes(row.size_bytes()), whereabouts(row),
                 number_if(row.has_open_in(), row.open_in()),
                 number_if(row.attachments() != 0, row.attachments()), number_if(row.has_job(), row.job()),
                 row.shared_with(), row.name().empty() ? "(no name)" : row.name()},
                row.size_bytes());
    }
    print("Buffers", table);
  }

  void waiters(const Snapshot& snapshot) const {
    Table table{">PID", "USER", "COMMAND", ">JOB", ">DEVICE", ">WANTS", "BLOCKED BY", ">WAITED", "STATE"};
    for (const Snapshot::Waiter& row : snapshot.waiters()) {
      table.add({std::to_string(row.pid()), row.user(), row.command(), std::to_string(row.job()), device(row),
                 format_bytes(row.wanted_bytes()), row.blocked_by(), format_time(row.waited_ms()),
                 row.stopped() ? "stopped" : ""});
    }
    print("Waiting", table);
  }

 private:
  [[nodiscard]] std::string device(const auto& row) const { return number_if(many_devices_, row.device()); }
  void print(const char* title, const Table& table) const {
    if (!table.empty()) fmt::print("\n{}\n{}", title, table.render(max_rows_));
  }

  bool many_devices_;
  std::size_t max_rows_;
};

}  // namespace

int status(const std::string& socket, const ReportOptions& options) {
  const auto snapshot =
      parse_report<Snapshot>(ClientSession(socket, message::Role::observer).call(message::Report{}).bytes);
  if (options.json) {
    fmt::print("{}", to_json(snapshot));
    return 0;
  }
  if (snapshot.has_journal_fault()) fmt::print("NOTHING IS GRANTED: {}\n", snapshot.journal_fault());
  for (const Snapshot::Device& device : snapshot.devices()) print_device(device);
  const Sections sections(snapshot, options.all ? unlimited : usual_max_rows);
  sections.processes("Holders", snapshot.holders());
  sections.accounts("Jobs", snapshot.jobs());
  sections.waiters(snapshot);
  sections.buffers(snapshot);
  sections.accounts("Users", snapshot.users());
  sections.accounts("Groups", snapshot.groups());
  sections.processes("Unmanaged", snapshot.unmanaged());
  return 0;
}

}  // namespace gb::cli
