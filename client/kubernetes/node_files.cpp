#include "client/kubernetes/node_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "client/kubernetes/names.hpp"
#include "client/session/preload_list.hpp"
#include "client/session/system_daemon.hpp"
#include "proto/model/error.hpp"
#include "proto/system/handles.hpp"

namespace gb::kubernetes {
namespace {

constexpr const char* cdi_kind = "gpubudget/claim";
constexpr std::size_t max_file_bytes = std::size_t{256} << 20U;
constexpr mode_t readable = 0644;
constexpr mode_t executable = 0755;

std::string on_node(const std::string& name) {
  return path_in(node_directory, name);
}
std::string token_path(const std::string& uid) {
  return on_node("jobs/" + uid);
}
std::string spec_path(const std::string& uid) {
  return path_in(cdi_directory, "gpubudget-" + uid + ".json");
}

void make_directory(const std::string& path, mode_t mode) {
  if ((mkdir(path.c_str(), mode) != 0 && errno != EEXIST) || chmod(path.c_str(), mode) != 0)
    throw_errno("cannot make " + path);
}

// A file that is right already stays, so that old and new containers share one copy of the hooks in memory.
void replace_file(const std::string& path, const std::string& contents, mode_t mode) {
  if (read_file(path, max_file_bytes) == contents) return;
  const std::string temporary = path + ".new";
  const Fd file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode));
  if (!file || fchmod(file.get(), mode) != 0) throw_errno("cannot write " + temporary);
  write_fully(file.get(), std::as_bytes(std::span(contents)), temporary);
  if (rename(temporary.c_str(), path.c_str()) != 0) throw_errno("cannot replace " + path);
}

void copy_program(const std::string& from, const std::string& to) {
  const std::optional<std::string> contents = read_file(from, max_file_bytes);
  if (!contents) throw_errno("cannot read " + from);
  replace_file(to, *contents, executable);
}

std::string cdi_spec(const std::string& uid) {
  using nlohmann::json;
  // Longer than the hook waits for a daemon that is away or silent, so that its own message is the one seen.
  constexpr int hook_timeout_seconds = 60;
  const auto mount = [](const std::string& from, const char* to) {
    return json{{"hostPath", from}, {"containerPath", to}, {"options", {"bind", "ro", "nosuid", "nodev"}}};
  };
  // The socket's folder and not the socket, which a daemon that restarts makes anew.
  const json mounts = json::array(
      {mount(on_node("hooks"), container_hooks_directory), mount(socket_directory, socket_directory),
       mount(on_node("ld.so.preload"), preload_list::path), mount(token_path(uid), job_file)});
  const json hook{{"hookName", "createRuntime"},
                  {"path", on_node(oci_hook_name)},
                  {"args", json::array({oci_hook_name, uid})},
                  {"timeout", hook_timeout_seconds}};
  const json device{{"name", uid}, {"containerEdits", {{"mounts", mounts}, {"hooks", json::array({hook})}}}};
  return json{{"cdiVersion", "0.5.0"}, {"kind", cdi_kind}, {"devices", json::array({device})}}.dump();
}

}  // namespace

void install_shared_files(const std::string& from) {
  make_directory(on_node("jobs"), 0700);
  make_directory(on_node("hooks"), executable);
  for (const char* name : {hooks_name, stub_name})
    copy_program(path_in(from, name), path_in(on_node("hooks"), name));
  copy_program(path_in(from, oci_hook_name), on_node(oci_hook_name));
  replace_file(on_node("ld.so.preload"), path_in(container_hooks_directory, stub_name) + "\n", readable);
}

std::string write_claim_files(const std::string& uid, const std::string& token) {
  replace_file(token_path(uid), token + "\n", readable);
  replace_file(spec_path(uid), cdi_spec(uid), readable);
  return cdi_kind + ("=" + uid);
}

void remove_claim_files(const std::string& uid) {
  for (const std::string& path : {spec_path(uid), token_path(uid)}) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) throw_errno("cannot remove " + path);
  }
}

}  // namespace gb::kubernetes
