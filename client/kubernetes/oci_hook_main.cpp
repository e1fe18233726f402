// gpubudget-oci-hook: adds a container's cgroup to its claim's job, and checks that the container will load
// the hooks. If it fails, the container does not start, and the pod's status has its message.
//
// The container runtime runs it on the node, as a createRuntime hook: the container has its cgroup and its
// mounts, but none of its code has run and its root is still the node's. It is linked statically, since the
// node's libraries may be any.
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "client/kubernetes/image_check.hpp"
#include "client/session/cluster_client.hpp"
#include "proto/model/text.hpp"
#include "proto/system/cgroups.hpp"
#include "proto/system/diagnostics.hpp"
#include "proto/wire/address.hpp"

namespace gb::kubernetes {
namespace {

constexpr std::size_t max_json_bytes = std::size_t{16} << 20U;
// A pod that is never restarted would otherwise fail for good, if it started while the daemon restarts.
constexpr Millis wait_for_daemon = 10'000;

struct Container {
  std::string id;
  std::uint32_t pid = 0;
  std::string root;
};

// The runtime sends the container's state on standard input, which may be a socket.
Container read_container() try {
  std::string text;
  std::array<char, 4096> chunk{};
  while (const std::size_t size =
             read_fully(STDIN_FILENO, std::as_writable_bytes(std::span(chunk)), "standard input")) {
    if (text.append(chunk.data(), size).size() > max_json_bytes)
      throw Error(Cause::invalid, "the container's state is larger than 16 MiB");
  }
  const auto state = nlohmann::json::parse(text);
  const std::filesystem::path bundle = state.at("bundle").get<std::string>();
  const std::optional<std::string> config = read_file(bundle / "config.json", max_json_bytes);
  if (!config) throw_errno("cannot read config.json in " + quote(bundle.string()));
  return {.id = state.at("id"),
          .pid = state.at("pid"),
          .root = bundle / nlohmann::json::parse(*config).at("root").at("path").get<std::string>()};
} catch (const nlohmann::json::exception& error) {
  throw Error(Cause::invalid,
              "standard input is not the state of an OCI container: " + printable(error.what()));
}

// With cgroup v1 a runtime may leave a container in its own group of some hierarchies. The groups that it
// makes for the container have the container's id in their names.
std::string cgroup_of(const Container& container) {
  for (const std::string& directory : cgroups_of(container.pid)) {
    if (directory.find(container.id) != std::string::npos) return directory;
  }
  throw Error(Cause::not_found, "the container has no cgroup of its own");
}

void join_job(const std::string& claim_uid, const std::string& cgroup) {
  const Millis deadline = steady_millis() + wait_for_daemon;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    try {
      ClusterClient(system_socket).open({.key = claim_uid, .cgroup = cgroup});
      return;
    } catch (const Error& error) {
      if (error.cause() == Cause::exists)
        throw Error(error.cause(), "a container can have only one claim of gpubudget, with all its requests");
      if (error.cause() != Cause::no_daemon || steady_millis() >= deadline) throw;
    }
  }
}

void admit(const std::string& claim_uid) {
  const Container container = read_container();
  join_job(claim_uid, cgroup_of(container));
  // The container's mounts are seen only through its process, and its links mean something only in its root.
  const std::string root = "/proc/" + std::to_string(container.pid) + "/root" + container.root;
  if (chroot(root.c_str()) != 0 || chdir("/") != 0) throw_errno("cannot look into " + quote(root));
  check_loads_hooks("");
}

}  // namespace
}  // namespace gb::kubernetes

int main(int count, char** words) try {
  if (count != 2 || words[1][0] == '-') {
    gb::say("usage: gpubudget-oci-hook CLAIM_UID, as the createRuntime hook of a container");
    return gb::exit_code::usage;
  }
  gb::kubernetes::admit(words[1]);
  return 0;
} catch (const std::exception& error) {
  gb::say(std::string("this container's GPU memory cannot be limited: ") + error.what());
  return gb::exit_code::of(gb::cause_of(error));
}
