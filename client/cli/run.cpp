#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "client/cli/demand.hpp"
#include "client/cli/guest.hpp"
#include "client/cli/json.hpp"
#include "client/cli/output_file.hpp"
#include "client/cli/private_daemon.hpp"
#include "client/cli/process_tree.hpp"
#include "client/cli/report.hpp"
#include "client/cli/summary.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"
#include "proto/wire/address.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): `run` has one thread, and the environment is what it hands down
namespace gb::cli {
namespace {

constexpr Millis farewell_timeout = 5000;
constexpr int rejoin_interval = 250;

// Everything that can be checked without a daemon.
message::OpenJob request_of(const RunOptions& options, const Text& limit) {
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
  if (options.reserve || !options.devices.empty()) {
    request.reserve = {.size = options.reserve ? size_option("--reserve", *options.reserve) : Size{},
                       .wait = wait_option("--wait", options.wait)};
    if (options.reserve && request.reserve->size == Size{})
      throw Error(Cause::invalid, "--reserve: the size must be at least 1 byte");
  }
  if (limit) request.limit = size_option("--limit", *limit, parse_limit);
  return request;
}

// OpenCL's devices are hidden by the hooks, but CUDA numbers its own before any hook runs.
void hide_other_cuda_devices(const ClientSession& session, DeviceSet given) {
  std::string uuids;
  bool has_nvidia = false;
  for (const DeviceInfo& device : session.welcome().devices) {
    if (device.vendor_id != nvidia_vendor_id || device.uuid.empty()) continue;
    has_nvidia = true;
    const bool is_partition = device.name.find(" MIG ") != std::string::npos;
    if (given.contains(device.index))
      uuids += fmt::format("{}{}-{}", uuids.empty() ? "" : ",", is_partition ? "MIG" : "GPU", device.uuid);
  }
  if (has_nvidia && !given.empty()) setenv("CUDA_VISIBLE_DEVICES", uuids.c_str(), 1);
}

void explain(const Refusal& refusal, const RunOptions& options) {
  if (refusal.limit == Limit::job) {
    say(describe(refusal) +
        (options.summary ? "" : "\n  raise --limit, or add --summary to see what was live"));
  } else {
    report(refusal, "add --wait-alloc to let allocations wait for room");
  }
}

// Follows the job, through restarts too. The command does not depend on it, so losing it is only a warning.
class Follower {
 public:
  Follower(ClientSession& session, const RunOptions& options) : session_(&session), options_(&options) {}

  // The descriptor on which news of the first refusal will come; -1 after that, or with no daemon.
  [[nodiscard]] int socket() {
    try {
      if (is_adrift()) (watch_ = session_->borrow())->send(message::Watch{});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is asked again
    }
    return watch_ ? watch_->socket() : -1;
  }
  [[nodiscard]] bool is_adrift() const { return !has_news_ && !watch_; }

  void take_news() {
    try {
      auto news = std::exchange(watch_, nullptr)->receive<message::Done>({.timeout = farewell_timeout});
      has_news_ = true;
      if (!news) explain(news.refusal(), *options_);
    } catch (const Error& error) {
      has_news_ = error.cause() != Cause::no_daemon;
    }
  }

  std::optional<pb::Summary> finish(int interruptions) {
    if (socket() >= 0) {
      watch_->tell(message::Cancel{});
      take_news();
    }
    try {
      const WaitOptions waiting{.cancel_fd = interruptions,
                                .timeout = farewell_timeout,
                                .waits_for_daemon = options_->summary.has_value()};
      return parse_report<pb::Summary>(session_->ask(message::Summarize{}, waiting)->bytes);
    } catch (const Error& error) {
      say(fmt::format("warning: {}, so how the job fared is not known", error.what()));
      return std::nullopt;
    }
  }

 private:
  ClientSession* session_;
  const RunOptions* options_;
  ClientSession::Borrowed watch_;
  bool has_news_ = false;
};

ProcessTree::Ending supervise(const ProcessTree& tree, Follower& follower) {
  while (true) {
    std::array<pollfd, 3> events{
        {{tree.signals(), POLLIN}, {follower.socket(), POLLIN}, {tree.ended(), POLLIN}}};
    if (poll(events.data(), events.size(), follower.is_adrift() ? rejoin_interval : -1) <= 0) continue;
    if (events[0].revents != 0) tree.forward_signal();
    if (events[1].revents != 0) follower.take_news();
    if (events[2].revents != 0) return tree.ending();
  }
}

void warn_if_ungoverned(const pb::Summary& summary, const ProcessTree::Ending& ending) {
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
Verdict<int> run_job(const std::string& socket, const RunOptions& options) {
  const bool is_nested = !environment(job_variable).empty();
  Text limit = options.limit ? options.limit : options.reserve;
  message::OpenJob request = request_of(options, limit);
  const std::vector<Variable> hooks = hook_variables();
  std::optional<OutputFile> summary_file;
  if (options.summary && *options.summary != bare_flag) summary_file.emplace(*options.summary);

  // Inside a job, a private daemon would be a way around that job's limit.
  std::optional<PrivateDaemon> daemon;
  if (options.standalone && is_nested) {
    say("warning: --standalone has no effect while $GPUBUDGET_JOB is set");
  } else if (options.standalone) {
    if (const std::string usual = socket_to_connect(socket); access(usual.c_str(), F_OK) == 0) {
      say("warning: --standalone goes around the daemon on " + quote(usual) +
          ", which sees this job only as unmanaged use");
    }
    daemon.emplace(options.devices);
  }
  ClientSession session(daemon ? daemon->socket() : socket, message::Role::launcher);
  warn_if_outside_job(session);
  // Inside a job this is that job's limit, which holds anyway.
  const bool has_outer_job = is_nested && session.welcome().warning.empty();
  if (!limit && !has_outer_job && !environment(limit_variable).empty())
    request.limit = parse_limit(limit.emplace(environment(limit_variable)));
  if (request.reserve)
    request.reserve = demand_for(session, request.reserve->size, options.devices, request.reserve->wait);
  StatusLine line;
  auto job = session.ask(request, showing_on(line));
  line.show("");
  if (!job) return job.refusal();

  for (const Variable& variable : hooks) setenv(variable.name.c_str(), variable.merged().c_str(), 1);
  setenv(socket_variable, session.socket().c_str(), 1);
  setenv(job_variable, job->token.c_str(), 1);
  if (limit) setenv(limit_variable, limit->c_str(), 1);  // for a process that cannot join the job
  unsetenv(disable_variable);
  hide_other_cuda_devices(session, job->devices);

  const ProcessTree tree({options.command, session.socket(), job->token, daemon ? daemon->lifeline() : -1});
  Follower follower(session, options);
  const ProcessTree::Ending ending = supervise(tree, follower);
  if (daemon && ending.descendants_remain) daemon->leave_running();
  if (const std::optional<pb::Summary> summary = follower.finish(tree.signals())) {
    if (ending.started && std::ranges::any_of(summary->devices(), &pb::Summary::Device::has_limit_bytes))
      warn_if_ungoverned(*summary, ending);
    if (summary_file || (options.summary && ending.started)) deliver(*summary, summary_file);
  }
  return ending.wait_status;
}

}  // namespace

int run(const std::string& socket, const RunOptions& options) {
  Verdict<int> wait_status = run_job(socket, options);
  return wait_status ? end_like(*wait_status) : report(wait_status.refusal(), "add --wait to queue for it");
}

}  // namespace gb::cli
// NOLINTEND(concurrency-mt-unsafe)
