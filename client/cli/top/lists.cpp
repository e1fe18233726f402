// The bottom of `top`: the jobs, the queue and the recent refusals, sharing the rows that are left.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <span>

#include "client/cli/top/view.hpp"
#include "proto/model/text.hpp"

namespace gb::cli {
namespace {

// A table whose first column is a command's name, under the table's title, and takes the spare width.
struct List {
  struct Column {
    std::string_view heading;  // a leading '>' aligns it to the right, as in Table
    std::size_t width;         // at the least, so that columns keep still as figures change
    int need;                  // on a narrow screen, the least needed go first; 0 never shows
  };
  struct Row {
    std::string command;
    std::vector<std::string> cells;
    Style style = Style::plain;
  };

  std::string title;
  std::vector<Column> columns;
  std::vector<Row> rows;
  std::optional<std::string_view> sorted_by;
};

constexpr std::size_t min_command_columns = 14;
constexpr std::size_t max_command_columns = 40;
constexpr std::size_t max_cell_columns = 24;
constexpr std::size_t gap = 1;

// Sets each width to what it will be, 0 for a column that is left out, and returns the command's.
std::size_t fit_columns(List& list, std::size_t screen_columns) {
  std::vector<List::Column*> by_need;
  for (std::size_t i = 0; i < list.columns.size(); ++i) {
    List::Column& column = *by_need.emplace_back(&list.columns[i]);
    for (const List::Row& row : list.rows)
      column.width = std::clamp(cells_of(row.cells.at(i)), column.width, max_cell_columns);
  }
  std::ranges::sort(by_need, std::greater(), &List::Column::need);
  std::size_t left = screen_columns;
  for (List::Column* column : by_need) {
    if (column->need == 0 || left < min_command_columns + gap + column->width) column->width = 0;
    if (column->width != 0) left -= gap + column->width;
  }
  return std::min(left, max_command_columns);
}

void draw(List list, std::size_t screen_columns, Lines& lines) {
  const std::size_t command_columns = fit_columns(list, screen_columns);
  const auto add_cell = [](Line& line, const List::Column& column, std::string_view text, Style style) {
    if (column.width == 0) return;
    line.add_left(gap, "", style);
    column.heading.starts_with('>') ? line.add_right(column.width, text, style)
                                    : line.add_left(column.width, text, style);
  };
  const auto style_of = [&](std::string_view name) {
    return list.sorted_by == lower_case(name) ? Style::sorted : Style::heading;
  };

  Line& heading = lines.emplace_back(screen_columns);
  heading.add_left(command_columns, list.title, style_of("command"));
  for (const List::Column& column : list.columns) {
    const std::string_view name = column.heading.substr(column.heading.starts_with('>') ? 1 : 0);
    add_cell(heading, column, name, style_of(name));
  }
  heading.add_left(heading.room(), "", Style::heading);
  for (const List::Row& row : list.rows) {
    Line& line = lines.emplace_back(screen_columns).add_left(command_columns, row.command, row.style);
    for (std::size_t i = 0; i < list.columns.size(); ++i)
      add_cell(line, list.columns[i], row.cells[i], row.style);
  }
}

std::string title_of(const char* name, std::size_t first, std::size_t shown, std::size_t total) {
  if (total == 0) return fmt::format("{}: none", name);
  if (shown == total || shown == 0) return fmt::format("{}: {}", name, total);
  return fmt::format("{}: {}-{}/{}", name, first + 1, first + shown, total);
}

using Job = pb::Snapshot::Account;

// With the processes that the ledger does not know, since they are often why a device is full. Their id is 0.
std::vector<Job> jobs_of(const pb::Snapshot& snapshot, const Choices& choices) {
  std::vector<Job> jobs;
  for (const Job& job : snapshot.jobs()) {
    if (choices.shows(job.device())) jobs.push_back(job);
  }
  for (const pb::Snapshot::Holder& process : snapshot.unmanaged()) {
    if (!choices.shows(process.device())) continue;
    Job& job = jobs.emplace_back();
    job.set_name(process.has_command() ? process.command() : "(unknown)");
    job.set_pid(process.pid());
    job.set_user(process.user());
    job.set_device(process.device());
    job.set_used_bytes(process.used_bytes());
  }
  return jobs;
}

std::strong_ordering compare(const Job& a, const Job& b, SortKey key) {
  const auto limit = [](const Job& job) { return job.has_limit_bytes() ? job.limit_bytes() : unlimited; };
  // In the order of SortKey. Sizes fall, and the rest rise.
  const std::array orders{a.name() <=> b.name(),
                          a.id() <=> b.id(),
                          a.pid() <=> b.pid(),
                          a.user() <=> b.user(),
                          b.used_bytes() <=> a.used_bytes(),
                          b.reserved_bytes() <=> a.reserved_bytes(),
                          limit(b) <=> limit(a),
                          b.peak_bytes() <=> a.peak_bytes()};
  return orders.at(static_cast<std::size_t>(key));
}

List job_list(std::vector<Job> jobs, List::Column device, Choices& choices, std::size_t rows) {
  std::ranges::sort(jobs, [&](const Job& a, const Job& b) {
    if (const auto order = compare(a, b, choices.sort_key); std::is_neq(order))
      return std::is_lt(order) != choices.reversed;
    return std::tuple(a.id(), a.device(), a.pid()) < std::tuple(b.id(), b.device(), b.pid());
  });
  rows = std::min(rows, jobs.size());
  choices.jobs_shown = rows;
  choices.first_job = std::min(choices.first_job, jobs.size() - rows);
  List list{.title = title_of("JOBS", choices.first_job, rows, jobs.size()),
            .columns = {{">JOB", 4, 3},
                        {">PID", 7, 4},
                        {"USER", 8, 7},
                        device,
                        {">USED", 8, 8},
                        {">RESERVED", 9, 5},
                        {">LIMIT", 8, 2},
                        {">PEAK", 8, 1}},
            .sorted_by = sort_key_names.at(static_cast<std::size_t>(choices.sort_key))};
  for (const Job& job : std::span(jobs).subspan(choices.first_job, rows)) {
    const bool is_managed = job.id() != 0;
    const auto if_managed = [&](const std::string& text) { return is_managed ? text : "-"; };
    list.rows.push_back(
        {job.name(),
         {if_managed(std::to_string(job.id())), job.pid() != 0 ? std::to_string(job.pid()) : "-", job.user(),
          std::to_string(job.device()), brief_bytes(job.used_bytes()),
          if_managed(brief_bytes(job.reserved_bytes())),
          job.has_limit_bytes() ? brief_bytes(job.limit_bytes()) : "-",
          if_managed(brief_bytes(job.peak_bytes()))},
         is_managed ? Style::plain : Style::withheld});
  }
  return list;
}

List::Row request_row(const auto& request, const std::string& why, Millis age) {
  return {request.command(),
          {std::to_string(request.job()), std::to_string(request.pid()), request.user(),
           std::to_string(request.device()), brief_bytes(request.wanted_bytes()), why, format_time(age)}};
}

List queue_list(const Readings& readings, const Choices& choices, List::Column device) {
  List list{.title = "QUEUE", .columns = {{">JOB", 4, 1}, {">PID", 7, 2}, {"USER", 8, 5}, device}};
  list.columns.insert(list.columns.end(), {{">WANTS", 8, 8}, {"BLOCKED BY", 19, 3}, {">WAITED", 7, 7}});
  for (const pb::Snapshot::Waiter& waiter : readings.snapshot.waiters()) {
    if (!choices.shows(waiter.device())) continue;
    list.rows.push_back(
        request_row(waiter, waiter.stopped() ? "stopped" : waiter.blocked_by(), waiter.waited_ms()));
  }
  return list;
}

List refusal_list(const Readings& readings, const Choices& choices, List::Column device) {
  List list{.title = "REFUSED", .columns = {{">JOB", 4, 1}, {">PID", 7, 2}, {"USER", 8, 4}, device}};
  list.columns.insert(list.columns.end(), {{">WANTED", 8, 8}, {"WHY", 19, 5}, {">AGO", 7, 7}});
  for (const pb::RefusalRecord& record : readings.refusals.refusals() | std::views::reverse) {
    if (!choices.shows(record.device())) continue;
    list.rows.push_back(request_row(record, record.reason() + ":" + record.blocked_by(),
                                    saturating_sub(readings.time_ms, record.time_ms())));
  }
  return list;
}

List first_of(List list, std::size_t rows) {
  const std::size_t total = list.rows.size();
  list.rows.resize(std::min(rows, total));
  list.title = title_of(list.title.c_str(), 0, list.rows.size(), total);
  return list;
}

}  // namespace

Lines compose_lists(const Readings& readings, Choices& choices, Extent extent) {
  constexpr std::size_t headings = 3;
  constexpr std::size_t min_rows_for_all = 6;
  Lines lines;
  if (extent.rows == 0) return lines;
  std::vector<Job> jobs = jobs_of(readings.snapshot, choices);
  const List::Column device{">DEV", 3, readings.snapshot.devices_size() > 1 && !choices.device ? 6 : 0};
  if (extent.rows < min_rows_for_all) {
    draw(job_list(std::move(jobs), device, choices, extent.rows - 1), extent.columns, lines);
    return lines;
  }

  // The queue and the refusals can each count on a quarter of the rows, and have what the jobs do not need.
  List queue = queue_list(readings, choices, device);
  List refusals = refusal_list(readings, choices, device);
  const std::size_t rows = extent.rows - headings;
  const auto share = [&](const List& list) { return std::min(list.rows.size(), (rows + 1) / 4); };
  const std::size_t job_rows = std::min(jobs.size(), rows - share(queue) - share(refusals));
  const std::size_t queue_rows = std::min(queue.rows.size(), rows - job_rows - share(refusals));
  draw(job_list(std::move(jobs), device, choices, job_rows), extent.columns, lines);
  draw(first_of(std::move(queue), queue_rows), extent.columns, lines);
  draw(first_of(std::move(refusals), rows - job_rows - queue_rows), extent.columns, lines);
  return lines;
}

}  // namespace gb::cli
