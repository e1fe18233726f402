#include "client/slurm/task_environment.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>

#include "kernels/nvidia/visible_devices.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"
#include "proto/wire/address.hpp"

namespace gb::slurm {
namespace {

// The environment that the task will be started with, which is not this process's.
class TaskEnvironment {
 public:
  explicit TaskEnvironment(spank_t spank) : spank_(spank) {}

  // Empty if it is not set.
  [[nodiscard]] std::string get(const char* name) const {
    for (std::vector<char> value(256);; value.resize(value.size() * 4)) {
      const spank_err_t result = spank_getenv(spank_, name, value.data(), static_cast<int>(value.size()));
      if (result != ESPANK_NOSPACE) return result == ESPANK_SUCCESS ? value.data() : "";
    }
  }
  void set(const char* name, const std::string& value) const {
    if (spank_setenv(spank_, name, value.c_str(), 1) != ESPANK_SUCCESS)
      throw Error(Cause::failed, std::string("Slurm did not let $") + name + " be set");
  }
  void unset(const char* name) const { spank_unsetenv(spank_, name); }

  // A step inherits the list from the batch script, so the entry may be there already.
  void put_first(const char* name, const std::string& entry) const {
    std::string list = entry;
    const std::string old = get(name);
    for (const std::string_view other : split(old, ':')) {
      if (!other.empty() && other != entry) list.append(":").append(other);
    }
    set(name, list);
  }

 private:
  spank_t spank_;
};

// The plugin is installed in the hooks' folder, so that it finds them from any prefix.
std::string beside_the_plugin(const char* name) {
  static const char anchor = 0;
  Dl_info plugin{};
  if (dladdr(&anchor, &plugin) == 0) throw Error(Cause::failed, "cannot tell where the plugin is installed");
  std::string path = std::filesystem::canonical(plugin.dli_fname).replace_filename(name);
  if (access(path.c_str(), R_OK) != 0) throw_errno("cannot find the hooks at " + quote(path));
  if (path.find_first_of(":; \n") != std::string::npos) {
    throw Error(Cause::failed, "the hooks cannot be preloaded from " + quote(path) +
                                   ": the dynamic linker would split that path");
  }
  return path;
}

// Slurm numbers the cards by device file, and CUDA by speed or by PCI address. Where those orders differ,
// Slurm's value would send the task to a card on which its job has nothing.
void renumber_cuda_devices(const TaskEnvironment& task, const std::vector<Card>& cards) {
  std::vector<DeviceInfo> devices;
  std::vector<Card> openable;
  for (const Card& card : cards) {
    devices.push_back(card.device);
    if (access(card.file.c_str(), R_OK | W_OK) == 0) openable.push_back(card);
  }
  const DeviceSet meant = devices_meant_by(task.get(nvidia::visible_devices_variable), openable);
  if (meant.empty()) return;
  const std::optional<nvidia::Selection> selection = nvidia::select_for_cuda(devices, meant);
  if (!selection) return;
  task.set(nvidia::visible_devices_variable, selection->visible_devices);
  if (selection->has_numbers) task.set(nvidia::device_order_variable, "PCI_BUS_ID");
}

}  // namespace

void set_task_environment(spank_t spank, const std::optional<Membership>& membership) {
  const TaskEnvironment task(spank);
  // launch/environment.cpp explains these two, and why ours come first.
  task.put_first("LD_PRELOAD", beside_the_plugin("before-libasan.so"));
  task.put_first("OPENCL_LAYERS", beside_the_plugin("libgpubudget-hooks.so"));

  // Slurm copies the submitter's environment, which may be that of another job, on another machine.
  for (const char* inherited : {job_variable, limit_variable, disable_variable}) task.unset(inherited);
  task.set(socket_variable, socket_to_connect(""));
  if (!membership) return task.set(limit_variable, "0");
  task.set(job_variable, membership->token);
  renumber_cuda_devices(task, membership->cards);
}

}  // namespace gb::slurm
