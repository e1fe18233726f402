// The SPANK plugin: the functions that Slurm calls. docs/slurm.md says what it does for a site.
//
// Slurm drains a node if a plugin fails while slurmstepd sets a batch job up, but fails only the job if it
// fails in a task. So slurmstepd does the work and keeps any error, and each task, being a fork of it,
// reports that error and does not start.
#include "client/slurm/spank.hpp"
#include "client/slurm/task_environment.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb::slurm {
namespace {

constexpr Millis default_wait = 30'000;

// Of the one step that this slurmstepd runs.
struct StepState {
  bool parkable = false;
  std::optional<Membership> membership;
  std::optional<std::string> failure;
};
StepState state;

// From the words after the plugin's path in plugstack.conf.
Millis wait_for_room(std::span<char*> arguments) {
  constexpr std::string_view key = "wait=";
  Millis wait = default_wait;
  for (const std::string_view argument : arguments) {
    try {
      if (!argument.starts_with(key)) throw Error(Cause::bad_config, "the only argument is wait=TIME");
      wait = parse_time(argument.substr(key.size()));
    } catch (const Error& error) {
      throw Error(Cause::bad_config, "plugstack.conf has " + quote(argument) + ": " + error.what());
    }
  }
  return wait;
}

template <class Value>
Value job_item(spank_t spank, spank_item_t item) {
  Value value = 0;
  if (const spank_err_t result = spank_get_item(spank, item, &value); result != ESPANK_SUCCESS)
    throw Error(Cause::failed, std::string("Slurm does not describe the step: ") + spank_strerror(result));
  return value;
}

void register_options(spank_t spank) {
  static std::string name = "gpu-parkable";
  static std::string usage = "Let gpubudget move this job's GPU memory to the host while the job is idle.";
  spank_option option{.name = name.data(), .usage = usage.data(), .cb = [](int, const char*, int) {
                        state.parkable = true;
                        return 0;
                      }};
  spank_option_register(spank, &option);
}

void start_step(spank_t spank, std::span<char*> arguments) try {
  const Millis wait = wait_for_room(arguments);
  // The extern step holds up the job's prolog, and has no task to report to. The next step tries again.
  const bool is_extern = job_item<std::uint32_t>(spank, S_JOB_STEPID) == SLURM_EXTERN_CONT;
  state.membership = join_cluster_job({.job = job_item<std::uint32_t>(spank, S_JOB_ID),
                                       .uid = job_item<uid_t>(spank, S_JOB_UID),
                                       .parkable = state.parkable,
                                       .wait = is_extern ? 0 : wait});
  if (state.membership && !state.membership->warning.empty())
    slurm_info("gpubudget: %s", state.membership->warning.c_str());
} catch (const std::exception& error) {
  state.failure = error.what();
  slurm_info("gpubudget: %s", error.what());  // for slurmd's log
}

bool start_task(spank_t spank) try {
  if (state.failure) throw Error(Cause::failed, *state.failure);
  set_task_environment(spank, state.membership);
  return true;
} catch (const std::exception& error) {
  slurm_error("gpubudget: the task was not started: %s", error.what());
  return false;
}

}  // namespace
}  // namespace gb::slurm

#pragma GCC visibility push(default)
extern "C" {

// In C++ a constant is exported only if it has been declared so.
// NOLINTBEGIN(modernize-avoid-c-arrays): Slurm's declarations
extern const char plugin_name[];
extern const char plugin_type[];
extern const unsigned int plugin_version;
extern const unsigned int spank_plugin_version;
SPANK_PLUGIN(gpubudget, 1)
// NOLINTEND(modernize-avoid-c-arrays)

int slurm_spank_init(spank_t spank, int /*count*/, char** /*arguments*/) {
  gb::slurm::register_options(spank);
  return ESPANK_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int count, char** arguments) {
  if (spank_context() == S_CTX_REMOTE) gb::slurm::start_step(spank, std::span(arguments, count));
  return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int /*count*/, char** /*arguments*/) {
  return gb::slurm::start_task(spank) ? SLURM_SUCCESS : SLURM_ERROR;
}

}  // extern "C"
#pragma GCC visibility pop
