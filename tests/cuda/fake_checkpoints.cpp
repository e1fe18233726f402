// The fake driver's checkpoints, and the calls that show whether memory has come through one.
//
// As the real driver does, it maps one populated image and copies 2 MiB at a time through libc; and a restore
// that does not fit fails for good. What it has saved it poisons, so only the image can bring it back.
//
// Each step is added to $FAKE_GPU_CONTEXTS as it begins, and waits while the trouble is "STEP-hangs". Other
// troubles are "lock-fails", "checkpoint-fails", "checkpoint-breaks", "frees-nothing" and "questions-block".
#include <sys/mman.h>

#include <cstring>

#include "tests/cuda/fake_driver.hpp"

namespace gb::cuda {
namespace {

constexpr Status operating_system_error = 304;
constexpr Status illegal_state = 401;
constexpr Status not_supported = 801;
constexpr unsigned poison = 0xdeadbeef;
constexpr Bytes piece_bytes = 2 * mib;

struct Image {
  std::byte* bytes = nullptr;
  Bytes size = 0;
  bool is_still_on_device = false;
  bool has_failed = false;
};
Image image;

bool begin(const std::string& step, int pid, ProcessState from) {
  fake::record_context(step.c_str(), 0);
  fake::hang_while(0, step + "-hangs");
  return pid == getpid() && process_state == from;
}

// Calls `copy(allocation, place)` for each piece of each allocation, with its place in the image.
void for_each_piece(const std::function<void(Allocation&, std::byte*)>& copy) {
  std::byte* place = image.bytes;
  for (auto& [address, allocation] : driver.allocations) {
    for (Bytes done = 0; done < allocation.size; done += piece_bytes, place += piece_bytes)
      copy(allocation, place);
  }
}

// Every word differs, so that a copy that misplaces any is noticed.
unsigned pattern(unsigned word, std::size_t index) {
  return word + static_cast<unsigned>(index);
}

bool fits_again() {
  const fake::UseByGpu own = own_use();
  return image.is_still_on_device || std::ranges::all_of(driver.gpus, [&](unsigned gpu) {
           return fake::bytes_in_use(gpu) + own.at(gpu).allocated + own.at(gpu).context <= fake::global_bytes;
         });
}

Status change_word(Address address, const std::function<void(unsigned&)>& change) {
  wait_while_locked();
  const std::scoped_lock lock(mutex);
  const auto found = driver.allocations.find(address);
  if (found == driver.allocations.end()) return invalid_value;
  change(found->second.word);
  return success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
FAKE cuCheckpointProcessGetState(int /*pid*/, int* state) {
  return give(state, process_state.load());
}

FAKE cuCheckpointProcessLock(int pid, LockArguments* /*arguments*/) {
  if (!begin("lock", pid, ProcessState::running)) return illegal_state;
  if (fake::has_trouble(0, "lock-fails")) return not_ready;
  process_state = ProcessState::locked;
  return success;
}

FAKE cuCheckpointProcessCheckpoint(int pid, CheckpointArguments* /*arguments*/) {
  if (!begin("checkpoint", pid, ProcessState::locked)) return illegal_state;
  if (fake::has_trouble(0, "checkpoint-fails")) return not_supported;
  if (fake::has_trouble(0, "checkpoint-breaks")) {
    process_state = ProcessState::failed;
    return operating_system_error;
  }
  const std::scoped_lock lock(mutex);
  image = {.size = piece_bytes, .is_still_on_device = fake::has_trouble(0, "frees-nothing")};
  for (const auto& [address, allocation] : driver.allocations)
    image.size += round_up(allocation.size, piece_bytes);
  void* mapped =
      mmap(nullptr, image.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (mapped == MAP_FAILED) return out_of_memory;
  image.bytes = static_cast<std::byte*>(mapped);
  std::vector<unsigned> staging(piece_bytes / sizeof(unsigned));
  for_each_piece([&](const Allocation& allocation, std::byte* place) {
    for (std::size_t i = 0; i < staging.size(); ++i) staging[i] = pattern(allocation.word, i);
    std::memcpy(place, staging.data(), piece_bytes);
  });
  for (auto& [address, allocation] : driver.allocations) allocation.word = poison;
  if (fake::use_folder() != nullptr && !image.is_still_on_device) fake::publish_use({});
  process_state = ProcessState::checkpointed;
  return success;
}

FAKE cuCheckpointProcessRestore(int pid, CheckpointArguments* /*arguments*/) {
  if (!begin("restore", pid, ProcessState::checkpointed)) return illegal_state;
  if (image.has_failed) return operating_system_error;
  const std::scoped_lock lock(mutex);
  image.has_failed = !fits_again();
  if (image.has_failed) return out_of_memory;
  publish_use();
  std::vector<unsigned> staging(piece_bytes / sizeof(unsigned));
  bool is_intact = true;
  for_each_piece([&](Allocation& allocation, const std::byte* place) {
    std::memcpy(staging.data(), place, piece_bytes);
    is_intact = is_intact && (allocation.word == poison || allocation.word == staging[0]);
    allocation.word = staging[0];
    unsigned differences = 0;
    for (std::size_t i = 0; i < staging.size(); ++i) differences |= staging[i] ^ pattern(staging[0], i);
    is_intact = is_intact && differences == 0;
  });
  munmap(image.bytes, image.size);
  process_state = ProcessState::locked;
  return is_intact ? success : unknown_error;
}

FAKE cuCheckpointProcessUnlock(int pid, CheckpointArguments* /*arguments*/) {
  if (!begin("unlock", pid, ProcessState::locked)) return illegal_state;
  process_state = ProcessState::running;
  return success;
}

FAKE cuMemsetD32_v2(Address address, unsigned value, std::size_t /*count*/) {
  return change_word(address, [=](unsigned& word) { word = value; });
}

FAKE cuMemcpyDtoH_v2(void* to, Address address, std::size_t /*size*/) {
  return change_word(address, [=](const unsigned& word) { *static_cast<unsigned*>(to) = word; });
}

FAKE cuIpcGetMemHandle(void* /*handle*/, Address /*address*/) {
  return success;
}

FAKE cuModuleLoadData(void** module, const void* /*text*/) {
  return give(module, &driver);
}

FAKE cuModuleGetFunction(void** function, void* module, const char* /*name*/) {
  return give(function, module);
}

// The one kernel is that of guest_work.cpp. Five of the arguments are on the stack, and all must have
// arrived.
FAKE cuLaunchKernel(void* function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                    unsigned depth, unsigned shared_bytes, Stream stream, void** parameters, void** extra) {
  if (parameters == nullptr) return success;  // the benchmark's empty one
  if (function != &driver || x * y * z != 1 || width != 2 || height != 3 || depth != 4 ||
      shared_bytes != 64 || stream != nullptr || extra != nullptr)
    return invalid_value;
  return change_word(*static_cast<Address*>(parameters[0]), [](unsigned& word) { word = word * 31 + 7; });
}
// NOLINTEND(readability-identifier-naming)

}  // namespace gb::cuda
