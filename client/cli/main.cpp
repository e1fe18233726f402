#include <CLI/CLI.hpp>
#include <functional>
#include <map>
#include <set>

#include "client/cli/commands/commands.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/diagnostics.hpp"
#include "proto/system/usage_error.hpp"

namespace gb::cli {
namespace {

class Parser {
 public:
  using Arguments = std::vector<std::string>;

  Parser() {
    app_.set_version_flag("--version", "gpubudget " GPUBUDGET_VERSION);
    app_.add_option("--socket", socket_,
                    "The daemon's socket (default: $GPUBUDGET_SOCKET, else /run/gpubudget/socket)")
        ->option_text("PATH");
    app_.fallthrough();
    app_.require_subcommand(0, 1);
    app_.footer(
        "Sizes: 512, 4K, 1.5G, 4GiB, 4GB, 25%.  Times: 500ms, 30s, 5m, 1h30m.  Every size is per device.");
    add_reports();
    add_jobs();
    add_buffers();
    add_tools();
  }

  int run(Arguments arguments) {
    run_.command = take_command(arguments);
    for (const std::string& argument : arguments) {
      if (argument.ends_with('=') && optional_values_.contains(argument.substr(0, argument.size() - 1)))
        throw Error(Cause::invalid, argument + " has no value after its equals sign");
    }
    std::ranges::reverse(arguments);
    try {
      app_.parse(arguments);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      throw Error(Cause::invalid, explain_usage_error(&app_, error));
    }
    // Only now, since the stray word may have been meant as the value of an unknown flag.
    if (stray_) {
      throw Error(Cause::invalid, "did not expect " + quote(*stray_) +
                                      " before --; an optional value needs an equals sign, as in --wait=30s");
    }
    if (app_.get_subcommands().empty()) throw Error(Cause::invalid, "which command?\n" + app_.help());
    return actions_.at(app_.get_subcommands().front())();
  }

 private:
  // To the first argument that is neither an option nor an option's value.
  Arguments::iterator skip_options(const CLI::App& of, Arguments::iterator at,
                                   Arguments::iterator end) const {
    for (; at != end && at->starts_with('-') && *at != "--"; ++at) {
      const CLI::Option* option = of.get_option_no_throw(*at);
      if (option == nullptr) option = app_.get_option_no_throw(*at);
      if (option != nullptr && option->get_items_expected_min() > 0 && at + 1 != end) ++at;
    }
    return at;
  }

  // Removes and returns the command that follows the options of `run`, whose flags are not ours to parse.
  Arguments take_command(Arguments& arguments) {
    const auto end = arguments.end();
    const auto verb = skip_options(app_, arguments.begin(), end);
    if (verb == end || *verb != "run") return {};
    const auto first = skip_options(*app_.get_subcommand("run"), verb + 1, end);
    const auto dashes = std::find(first, end, "--");
    if (dashes != first && dashes != end) stray_ = *first;
    Arguments command(dashes != end ? dashes + 1 : first, end);
    arguments.erase(first, end);
    return command;
  }

  CLI::App& command(const char* name, const char* help, std::function<int()> action) {
    CLI::App* added = app_.add_subcommand(name, help);
    actions_[added] = std::move(action);
    return *added;
  }

  static void add_text(CLI::App& to, const char* name, Text& value, const char* value_name,
                       const char* help) {
    to.add_option_function<std::string>(
          name, [&value](const std::string& text) { value = text; }, help)
        ->option_text(value_name);
  }

  // --flag, or --flag=VALUE.
  void add_optional_text(CLI::App& to, const std::string& name, Text& value, const char* value_name,
                         const char* help) {
    optional_values_.insert(name);
    to.add_flag(name)->description(help)->option_text(value_name)->each([&value](const std::string& text) {
      value = text;
    });
  }

  static void add_devices(CLI::App& to, std::vector<std::string>& devices, const char* help) {
    to.add_option("--device", devices, help)->option_text("SELECTOR")->allow_extra_args(false);
  }

  void add_reports() {
    CLI::App& status_app =
        command("status", "Show who holds what", [this] { return status(socket_, report_); });
    status_app.add_flag("--all", report_.all, "List every row, however many");
    command("top", "Watch devices, jobs, the queue and refusals", [this] { return top(socket_, interval_); })
        .add_option("--interval", interval_, "How often to look (default: 1s)")
        ->option_text("TIME");
    for (CLI::App* report : {&status_app,
                             &command("refusals", "Show the recent refusals, and why",
                                      [this] { return refusals(socket_, report_); }),
                             &command("devices", "List the OpenCL devices; needs no daemon",
                                      [this] { return devices(report_); })}) {
      report->add_flag("--json", report_.json, "Print JSON");
    }
  }

  void add_jobs() {
    CLI::App& app = command("run", "Run a program as a job: gpubudget run [OPTIONS] -- COMMAND...",
                            [this] { return cli::run(socket_, run_); });
    add_text(app, "--limit", run_.limit, "SIZE|none", "The most that the job may allocate");
    add_text(app, "--reserve", run_.reserve, "SIZE",
             "Keep this much free for the job; also its limit, unless one is given");
    add_devices(
        app, run_.devices,
        "Give the job this device only: auto, an index, UUID, PCI address or part of a name; may repeat");
    add_optional_text(app, "--wait", run_.wait, "[=TIME]", "Queue for the reservation before starting");
    add_optional_text(app, "--wait-alloc", run_.wait_alloc, "[=TIME]",
                      "Let the program's allocations wait for room");
    add_optional_text(app, "--summary", run_.summary, "[=FILE.json]",
                      "Report the peak, refusals and leaks at the end");
    app.add_flag("--standalone", run_.standalone, "Use a private daemon for this one command");
    app.add_option("COMMAND", run_.command, "The program and its arguments, after --");

    CLI::App& env_app =
        command("env", "Print the variables that govern every program of a login or container",
                [this] { return env(socket_, env_); });
    add_text(env_app, "--limit", env_.limit, "SIZE|none", "The most that each program may allocate");
    add_text(env_app, "--no-daemon", env_.no_daemon, "warn|quiet|refuse",
             "With no daemon: run and warn once (default), just run, or refuse allocations");
    env_app
        .add_option("--format", env_.format,
                    "sh (default), slurm for a task prolog, or file for docker --env-file")
        ->option_text("FORMAT");

    command("release", "Take back a job's unspent reservation", [this] { return release(socket_, name_); })
        .add_option("JOB", name_, "The job's number, from status")
        ->required();
  }

  void add_buffers() {
    CLI::App& app = command("alloc", "Make a named buffer that stays until it is freed",
                            [this] { return alloc(socket_, alloc_); });
    app.add_option("SIZE", alloc_.size, "Its size")->required();
    app.add_option("--name", alloc_.name, "Its name")->option_text("NAME (required)")->required();
    add_devices(app, alloc_.devices, "Where it may go (default: auto, the device with the most available)");
    app.add_flag("--exist-ok", alloc_.exist_ok, "Succeed if it exists already, with this size");
    app.add_flag("--spillable", alloc_.spillable, "Let it move to host memory when others need the room");
    app.add_option("--lifetime", alloc_.lifetime,
                   "Until it is freed (default), or until the enclosing run's job ends")
        ->option_text("free|job");
    add_text(app, "--share", alloc_.share, "all|group:G", "Let others read and write it");
    add_optional_text(app, "--wait", alloc_.wait, "[=TIME]", "Queue for room");

    const auto named = [this](const char* name, const char* help, std::function<int()> action) -> CLI::App& {
      CLI::App& added = command(name, help, std::move(action));
      added.add_option("NAME", name_, "The buffer; another user's is USER/NAME")->required();
      return added;
    };
    named("free", "Free a buffer", [this] { return free(socket_, name_); });
    named("put", "Copy a file into a buffer", [this] { return put(socket_, name_, file_); })
        .add_option("FILE", file_, "- is standard input")
        ->required();
    named("get", "Copy a buffer into a file", [this] { return get(socket_, name_, file_); })
        .add_option("FILE", file_, "- is standard output")
        ->required();
    named("sum", "Print a buffer's CRC-32, computed on the device", [this] { return sum(socket_, name_); });
  }

  void add_tools() {
    CLI::App& app = command("kernel-info", "Show each kernel's limits and a valid launch; needs no daemon",
                            [this] { return kernel_info(kernel_); });
    app.add_option("FILE", kernel_.file, "OpenCL C source")->required();
    add_text(app, "--items", kernel_.items, "N", "Work out a launch for this many items");
    add_devices(app, kernel_.devices, "Compile for this device (default: the daemon's first choice)");
    app.add_option("--build-options", kernel_.build_options, "For the compiler, as in --build-options=-DN=4")
        ->option_text("TEXT");
    app.add_flag("--json", kernel_.json, "Print JSON");
    command("doctor", "Check the installation, and say how to mend it", [this] { return doctor(socket_); });
  }

  CLI::App app_{"Share GPU memory: see who holds it, cap a job, reserve it, or wait for it.", "gpubudget"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  std::string socket_;
  std::string name_;
  std::string file_;
  std::string interval_ = "1s";
  std::set<std::string> optional_values_;
  Text stray_;  // a word between the options of `run` and its --
  ReportOptions report_;
  AllocOptions alloc_;
  RunOptions run_;
  EnvOptions env_;
  KernelInfoOptions kernel_;
};

}  // namespace
}  // namespace gb::cli

int main(int argc, char** argv) {
  try {
    const int code = gb::cli::Parser().run({argv + 1, argv + argc});
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) gb::throw_errno("cannot write the output");
    return code;
  } catch (const std::exception& error) {
    gb::say(error.what());
    if (gb::cause_of(error) == gb::Cause::no_daemon)
      (void)std::fputs(
          "  start gpubudgetd, or name its socket with --socket; `run --standalone` needs none\n", stderr);
    return gb::exit_code::of(gb::cause_of(error));
  }
}
