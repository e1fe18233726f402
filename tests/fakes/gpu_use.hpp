// What the fake CUDA driver's processes really have of each GPU, for the fake NVML to report and for a
// restore to run out of. Each process keeps a file, named by its pid, in the folder $FAKE_GPU_USE.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <map>

#include "tests/fakes/gpus.hpp"

namespace gb::fake {

constexpr std::uint64_t context_bytes = std::uint64_t{16} << 20U;

struct Use {
  std::uint64_t allocated = 0;
  std::uint64_t context = 0;
  bool operator==(const Use&) const = default;
};
using UseByGpu = std::array<Use, uuids.size()>;

inline const char* use_folder() {
  return secure_getenv("FAKE_GPU_USE");
}

inline void publish_use(const UseByGpu& use) {
  const std::string path = std::string(use_folder()) + "/" + std::to_string(getpid());
  if (std::ofstream file(path + ".new"); true) {
    for (const Use& each : use) file << each.allocated << ' ' << each.context << '\n';
  }
  std::filesystem::rename(path + ".new", path);
}

inline bool is_alive(const std::string& pid) {
  std::string status;
  std::getline(std::ifstream("/proc/" + pid + "/stat"), status);
  const char state = status.empty() ? 'X' : status.at(status.rfind(')') + 2);
  return state != 'Z' && state != 'X';  // a zombie, and one that its parent is just collecting
}

// By pid.
inline std::map<unsigned, Use> use_of(unsigned gpu, const char* folder = use_folder()) {
  std::map<unsigned, Use> all;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator(folder != nullptr ? folder : "", gone)) {
    if (entry.path().has_extension()) continue;
    if (!is_alive(entry.path().filename())) {
      std::filesystem::remove(entry.path(), gone);  // or it would count for the next process with that pid
      continue;
    }
    std::ifstream file(entry.path());
    Use use;
    for (unsigned line = 0; line <= gpu; ++line) file >> use.allocated >> use.context;
    if (use != Use()) all[std::stoi(entry.path().filename())] = use;
  }
  return all;
}

// Those of programs that run on no fake driver, from the lines of "PID MIB" in the file $FAKE_NVML_USE, and
// then those that do. The first are all on the first GPU.
inline std::vector<std::pair<unsigned, std::uint64_t>> bytes_by_process(unsigned gpu) {
  const char* path = secure_getenv("FAKE_NVML_USE");
  std::vector<std::pair<unsigned, std::uint64_t>> processes;
  std::ifstream file(path != nullptr && gpu == 0 ? path : "/dev/null");
  for (std::pair<unsigned, std::uint64_t> line; file >> line.first >> line.second;)
    processes.emplace_back(line.first, line.second << 20U);
  for (const auto& [pid, use] : use_of(gpu)) processes.emplace_back(pid, use.allocated + use.context);
  return processes;
}

inline std::uint64_t bytes_in_use(unsigned gpu) {
  std::uint64_t total = 0;
  for (const auto& [pid, bytes] : bytes_by_process(gpu)) total += bytes;
  return total;
}

}  // namespace gb::fake
