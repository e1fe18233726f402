// The calls that a parked process may make without waking. An idle JAX session asks after its streams every
// few seconds, and PyTorch asks which device is current before it asks how much memory is free.
#pragma once

#include <string_view>

#include "client/hooks/cuda/api.hpp"
#include "client/hooks/preload/trampoline.hpp"

namespace gb::hooks::cuda {

enum class Question : std::uint8_t {
  none,
  of_host_state,  // the driver answers it from what it keeps on the host
  // We answer these: a checkpoint waits for all work, and begins only when nothing is being captured. The
  // driver must not see them, since cuStreamQuery crashes a process that it has checkpointed.
  is_finished,
  is_capturing,
};

Question question_named(std::string_view function);
// Only while the process is parked, and is not being restored.
Status answer(Question question, void* function, const Arguments& arguments);

}  // namespace gb::hooks::cuda
