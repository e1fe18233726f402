#include <fmt/format.h>
#include <unistd.h>

#include "client/cli/commands/demand.hpp"
#include "client/cli/render/json.hpp"
#include "client/cli/render/output_file.hpp"
#include "client/cli/render/report.hpp"
#include "client/cli/render/summary.hpp"
#include "client/launch/job.hpp"
#include "client/launch/private_daemon.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"
#include "proto/wire/address.hpp"

namespace gb::cli {
namespace {

// Everything that can be checked without a daemon.
message::OpenJob request_of(const RunOptions& options) {
  if (options.command.empty())
    throw Error(Cause::invalid, "which command? Write: gpubudget run [OPTIONS] -- COMMAND...");
  if (options.wait && !options.reserve) {
    throw Error(Cause::invalid,
                "--wait queues for a reservation, so it needs --reserve; --wait-alloc lets allocations wait");
  }
  const std::string& program = options.command[0];
  message::OpenJob request{.command = program.substr(program.rfind('/') + 1, kib),
                           .wait = wait_option("--wait-alloc", options.wait_alloc),
                           .tally = options.summary.has_value()};
  const Size reserve = options.reserve ? size_option("--reserve", *options.reserve) : Size{};
  if (options.reserve && reserve == Size{})
    throw Error(Cause::invalid, "--reserve: the size must be at least 1 byte");
  if (options.reserve || !options.devices.empty())
    request.reserve = {.size = reserve, .wait = wait_option("--wait", options.wait)};
  if (options.reserve) request.limit = reserve;
  if (options.limit) request.limit = size_option("--limit", *options.limit, parse_limit);
  return request;
}

void explain(const Refusal& refusal, const RunOptions& options) {
  if (refusal.limit == Limit::job) {
    say(describe(refusal) +
        (options.summary ? "" : "\n  raise --limit, or add --summary to see what was live"));
  } else {
    report(refusal, "add --wait-alloc to let allocations wait for room");
  }
}

void warn_if_ungoverned(const pb::Summary& summary, const launch::ProcessTree::Ending& ending) {
  if (summary.governed()) return;
  say(fmt::format("warning: the limit governed nothing{}: {}", ending.descendants_remain ? " so far" : "",
                  summary.has_unmanaged_device()
                      ? fmt::format("the program allocated only on {}, which the daemon does not manage",
                                    summary.unmanaged_device())
                      : "the program used no GPU, or is out of the hooks' reach (static, setuid, or with "
                        "LD_PRELOAD cleared)"));
}

void deliver(const pb::Summary& summary, std::optional<OutputFile>& file) {
  if (!file) return say(to_text(summary));
  try {
    const std::string json = to_json(summary);
    file->write(std::as_bytes(std::span(json)));
    file->commit();
  } catch (const Error& error) {
    say(error.what());  // the exit status stays the command's
  }
}

// The command's wait status.
Verdict<int> open_and_run(const std::string& socket, const RunOptions& options) {
  const bool is_nested = !environment(job_variable).empty();
  Text limit = options.limit ? options.limit : options.reserve;
  launch::Job job{.command = options.command,
                  .request = request_of(options),
                  .on_first_refusal = [&](const Refusal& refusal) { explain(refusal, options); }};
  job.variables = launch::hook_variables();
  message::OpenJob& request = job.request;
  std::optional<OutputFile> summary_file;
  if (options.summary && *options.summary != bare_flag) summary_file.emplace(*options.summary);

  // Inside a job, a private daemon would be a way around that job's limit.
  std::optional<launch::PrivateDaemon> daemon;
  if (options.standalone && is_nested) {
    say("warning: --standalone has no effect while $GPUBUDGET_JOB is set");
  } else if (options.standalone) {
    if (const std::string usual = socket_to_connect(socket); access(usual.c_str(), F_OK) == 0) {
      say("warning: --standalone goes around the daemon on " + quote(usual) +
          ", which sees this job only as unmanaged use");
    }
    job.lifeline = daemon.emplace(options.devices).lifeline();
  }
  ClientSession session(daemon ? daemon->socket() : socket, message::Role::launcher);
  warn_if_outside_job(session);
  // $GPUBUDGET_LIMIT is the default limit; but inside a job it is that job's, which holds anyway.
  const bool has_outer_job = is_nested && session.welcome().warning.empty();
  if (!limit && !has_outer_job && !environment(limit_variable).empty())
    request.limit = parse_limit(limit.emplace(environment(limit_variable)));
  if (request.reserve)
    request.reserve = demand_for(session, request.reserve->size, options.devices, request.reserve->wait);
  StatusLine line;
  auto opened = session.ask(request, showing_on(line));
  line.show("");
  if (!opened) return opened.refusal();
  job.opened = std::move(*opened);
  if (limit) job.variables.push_back(limit_as_variable(*limit));  // for a process that cannot join the job

  const auto [ending, encoded_summary] = launch::run_job(session, job);
  if (daemon && ending.descendants_remain) daemon->leave_running();
  if (encoded_summary) {
    const auto summary = parse_report<pb::Summary>(*encoded_summary);
    if (ending.started && std::ranges::any_of(summary.devices(), &pb::Summary::Device::has_limit_bytes))
      warn_if_ungoverned(summary, ending);
    if (summary_file || (options.summary && ending.started)) deliver(summary, summary_file);
  }
  return ending.wait_status;
}

}  // namespace

int run(const std::string& socket, const RunOptions& options) {
  Verdict<int> wait_status = open_and_run(socket, options);
  return wait_status ? launch::end_like(*wait_status)
                     : report(wait_status.refusal(), "add --wait to queue for it");
}

}  // namespace gb::cli
