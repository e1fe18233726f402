// gpubudget-dra-driver: offers the daemon's devices to Kubernetes, and opens a job for each claim on them.
// deploy/kubernetes/gpubudget.yaml runs it on every node.
#include <filesystem>

#include "client/kubernetes/kubelet_plugin.hpp"
#include "client/kubernetes/node_files.hpp"
#include "client/kubernetes/slice_publisher.hpp"
#include "proto/system/diagnostics.hpp"
#include "proto/system/signals.hpp"

namespace gb::kubernetes {
namespace {

void serve(const std::string& node) {
  // The threads inherit the mask, so only the loop below sees these.
  const sigset_t endings = signal_set({SIGTERM, SIGINT});
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  (void)std::signal(SIGPIPE, SIG_IGN);

  ApiClient api;
  install_shared_files(std::filesystem::read_symlink("/proc/self/exe").parent_path());
  SlicePublisher publisher(api, node);
  ClaimJobs jobs(api, node);
  const KubeletPlugin plugin(jobs, [&] { publisher.note_registration(); });
  const timespec second{.tv_sec = 1};
  while (sigtimedwait(&endings, nullptr, &second) < 0) publisher.poll();
}

}  // namespace
}  // namespace gb::kubernetes

int main(int count, char** words) try {
  if (count != 2 || words[1][0] == '-' || words[1][0] == '\0') {
    gb::say("usage: gpubudget-dra-driver NODE, in the pod that gpubudget.yaml describes");
    return gb::exit_code::usage;
  }
  gb::kubernetes::serve(words[1]);
  return 0;
} catch (const std::exception& error) {
  gb::say(error.what());
  return gb::exit_code::of(gb::cause_of(error));
}
