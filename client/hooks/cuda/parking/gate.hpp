// The gate, which every call into the CUDA driver or NVML passes while parking is on.
//
// A parked process's driver calls block or crash, and the driver tells nobody. So each function that the
// program links to or looks up is replaced by a few instructions of ours, behind its hook if it has one. They
// - hold the call while the gate is closed, which is how we learn that the program wants the GPU again;
// - note that the thread is inside the driver, so that the gate can be closed with nobody left in there;
// - note what kind of call it is: one that submits work, or one after which the process cannot be parked.
//
// The race is between a thread that enters and the one that closes. Each writes its own flag and then reads
// the other's, and one of them must see the other. That takes a fence on both sides. To keep it out of every
// launch, the closer uses membarrier(), which runs one on the other threads' behalf.
//
// Whether a process has gates is settled when it first looks for a function of the driver. Without them
// gate() changes nothing. They exist only on x86-64, as the driver's checkpoints do.
#pragma once

#include "proto/model/quantity.hpp"

namespace gb::hooks::cuda {

// The first call asks the daemon.
bool has_gates() noexcept;
bool needs_gate(const char* name) noexcept;
// What to call in place of the driver's function of this name.
void* gate(const char* name, void* function) noexcept;
bool is_gate(const void* function);

// Returns once no other thread is inside the driver. False, with the gate open again, if that has not
// happened by the deadline.
[[nodiscard]] bool close_gate(Millis deadline);
void open_gate();
// Between these two, the closed gate answers the calls of questions.hpp, and they do not ask to wake.
void admit_questions();
void hold_questions();
// Whether the driver blocks one of them, as some other version of it might. Only waking ends that.
bool is_question_stuck();
// From now on every call fails at once.
void break_gate();
bool is_gate_closed();
// Sleeps until it opens, or for so long.
void await_gate(Millis timeout);

struct Calls {
  bool any = false;
  bool work = false;  // a launch, a copy, a fill or an allocation
  bool is_any_under_way = false;
};
// Those that the program has made since this was last called.
Calls take_calls();

// For a thread of ours. While it has a pass, its calls are neither held nor noted, and the gate waits for it.
class GatePass {
 public:
  // False if the gate is closed, unless `even_if_closed`.
  explicit GatePass(bool even_if_closed = false);
  GatePass(const GatePass&) = delete;
  GatePass& operator=(const GatePass&) = delete;
  ~GatePass();

  explicit operator bool() const { return is_valid_; }

 private:
  bool is_valid_ = true;
};

}  // namespace gb::hooks::cuda
