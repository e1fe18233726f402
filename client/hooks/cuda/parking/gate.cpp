#include "client/hooks/cuda/parking/gate.hpp"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <poll.h>

#include <climits>

#include "client/hooks/core/budget_client.hpp"
#include "client/hooks/core/connect.hpp"
#include "client/hooks/cuda/parking/parker.hpp"
#include "client/hooks/cuda/parking/questions.hpp"
#include "client/hooks/preload/trampoline.hpp"

#if defined(__x86_64__)
#define GB_GATE_COUNT 2048  // the driver has some 650 functions
#else
#define GB_GATE_COUNT 0
#endif
#define GB_TEXT_OF(number) #number
#define GB_TEXT(macro) GB_TEXT_OF(macro)

namespace gb::hooks::cuda {
namespace {

constexpr std::uint8_t any_call = 1;
constexpr std::uint8_t work_call = 2;
constexpr std::size_t gate_code_bytes = 16;

// The assembly below knows the layouts of these two.
struct GateEntry {
  std::atomic<void*> function;
  std::atomic<std::uint8_t> kind;
  std::atomic<ParkObstacle> obstacle;  // until a call has reported it
  std::atomic<Question> question;
};
struct alignas(64) ThreadRecord {
  std::atomic<bool> is_inside;
  std::atomic<std::uint8_t> kinds;  // of its calls
  std::atomic<bool> is_taken;
  ThreadRecord* next;
};
static_assert(sizeof(GateEntry) == 16 && offsetof(ThreadState, gate_record) == 256);

[[gnu::used]] constinit std::array<GateEntry, GB_GATE_COUNT> entries asm("gb_gate_entries"){};
[[gnu::used]] constinit std::atomic<std::uint32_t> is_closed asm("gb_gate_is_closed") = 0;  // a futex
enum class Answer : std::uint8_t { unknown, yes, no };
constinit std::atomic<Answer> known_answer =
    GB_GATE_COUNT == 0 ? Answer::no : Answer::unknown;  // of has_gates()
constinit std::atomic<bool> is_broken = false;
constinit std::atomic<bool> takes_questions = false;
// It only grows, and takes no lock, which a fork could leave held. An ended thread's record is used again.
constinit std::atomic<ThreadRecord*> records = nullptr;

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

// The driver's checkpoints support none of these, and one that fails can leave the process unusable.
ParkObstacle obstacle_of(std::string_view name) {
  if (starts_with_any(name, {"cuMemAllocManaged", "cuLibraryGetManaged", "cuMemPrefetch", "cuMemAdvise"}))
    return ParkObstacle::managed_memory;
  if (starts_with_any(name, {"cuIpc", "cuMemExport", "cuMemImport", "cuMemPoolExport", "cuMemPoolImport",
                             "cuImportExternal", "cuMemGetHandleForAddressRange", "cuMulticastCreate",
                             "cuMulticastAdd", "cuGraphics", "cuGLMap", "cuEGL"}))
    return ParkObstacle::shared_memory;
  return name.starts_with("cuCheckpoint") ? ParkObstacle::own_checkpoints : ParkObstacle::none;
}

bool submits_work(std::string_view name) {
  return starts_with_any(name, {"cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset", "cuMemAlloc",
                                "cuMemCreate", "cuMemBatch", "cuStreamWrite", "cuStreamBatch"});
}

void* code_of(const GateEntry& entry) {
  return const_cast<std::byte*>(&gates_begin[(&entry - entries.data()) * gate_code_bytes]);
}

ThreadRecord* claim_record() {
  for (ThreadRecord* record = records; record != nullptr; record = record->next) {
    if (!record->is_taken.exchange(true)) return record;
  }
  auto* record = new ThreadRecord{.is_taken = true, .next = records};
  while (!records.compare_exchange_weak(record->next, record)) {
  }
  return record;
}

ThreadRecord& own_record() {
  static const pthread_key_t at_thread_exit = [] {
    pthread_key_t key = 0;
    const auto release = [](void* own) {
      gpubudget_thread_state.gate_record = nullptr;
      static_cast<ThreadRecord*>(own)->is_inside = false;  // if it was cancelled in there
      static_cast<ThreadRecord*>(own)->is_taken = false;
    };
    if (pthread_key_create(&key, release) != 0) throw std::bad_alloc();
    return key;
  }();
  void*& own = gpubudget_thread_state.gate_record;
  if (own == nullptr) pthread_setspecific(at_thread_exit, own = claim_record());
  return *static_cast<ThreadRecord*>(own);
}

bool is_anybody_else_inside() {
  for (const ThreadRecord* record = records; record != nullptr; record = record->next) {
    if (record->is_inside && record != gpubudget_thread_state.gate_record) return true;
  }
  return false;
}

constexpr int pause_ms = 1;

bool await_all_outside(Millis deadline) {
  for (; is_anybody_else_inside(); poll(nullptr, 0, pause_ms)) {
    if (steady_millis() >= deadline) return false;
  }
  return true;
}

// A question that comes on the way out or back waits for the end of that. Empty if the gate has opened.
std::optional<Status> answer_while_parked(const GateEntry& entry, const Arguments& arguments) {
  for (constexpr Millis interval = 20; is_gate_closed(); await_gate(interval)) {
    const GatePass pass(true);
    if (takes_questions) return answer(entry.question, entry.function, arguments);
  }
  return std::nullopt;
}

}  // namespace

// For a call that cannot go straight through. It deals with the cause, and sends the call to its gate again.
extern "C" [[gnu::used]] Route gb_route_held_call(const char* entry_address, const Arguments& arguments,
                                                  const void* caller) noexcept {
  const auto result = [](Status status) {
    return Route::returning(
        reinterpret_cast<void*>(std::uintptr_t(status)));  // NOLINT(performance-no-int-to-ptr)
  };
  auto& entry = *reinterpret_cast<GateEntry*>(const_cast<char*>(entry_address));
  const CallGuard guard;
  try {
    own_record();
    if (const ParkObstacle obstacle = entry.obstacle; obstacle != ParkObstacle::none) {
      BudgetClient::get().note_park_obstacle(obstacle);
      entry.obstacle = ParkObstacle::none;
    }
    // A hook asks only on its way to something that needs the GPU.
    if (entry.question != Question::none && !is_ours(caller) && has_parker()) {
      if (const std::optional<Status> status = answer_while_parked(entry, arguments)) return result(*status);
    } else if (is_gate_closed()) {
      wait_to_wake();
    }
  } catch (const std::exception&) {
    return result(out_of_memory);
  }
  return is_broken ? result(unknown_error) : Route{code_of(entry), nullptr};
}

// Each gate puts its entry in r11. A call from inside another, as from a profiler's callback, goes straight
// on.
//
// We must see the call return, so we cannot jump, and the arguments on the stack must be copied. Ten words
// are enough: the most that any function has is sixteen integers, of which six are in registers.
asm(R"(
  .pushsection .text
  .globl gb_gates_begin, gb_gates_end
  .hidden gb_gates_begin, gb_gates_end
  .p2align 4
gb_gates_begin:
)"
#if defined(__x86_64__)
    R"(
  .cfi_startproc
  .set .Lentry, 0
  .rept )" GB_TEXT(GB_GATE_COUNT) R"(
    endbr64
    lea gb_gate_entries + .Lentry(%rip), %r11
    jmp gb_gate
    .p2align 4
    .set .Lentry, .Lentry + 16
  .endr
gb_gate:
  mov gpubudget_thread_state@gottpoff(%rip), %r10
  mov %fs:256(%r10), %r10
  test %r10, %r10
  jz 3f
  cmpb $0, (%r10)
  jne 1f
  movb $1, (%r10)
  movzwl 8(%r11), %eax
  or %al, 1(%r10)
  or gb_gate_is_closed(%rip), %ah
  jnz 2f
  push %r10
  .cfi_adjust_cfa_offset 8
  .rept 10
    push 88(%rsp)
    .cfi_adjust_cfa_offset 8
  .endr
  call *(%r11)
  add $80, %rsp
  .cfi_adjust_cfa_offset -80
  pop %r10
  .cfi_adjust_cfa_offset -8
  movb $0, (%r10)
  ret
1:
  jmp *(%r11)
2:
  movb $0, (%r10)
3:
  lea gb_route_held_call(%rip), %r10
  jmp gb_trampoline
  .cfi_endproc
)"
#endif
                                  R"(
gb_gates_end:
  .popsection
)");

bool has_gates() noexcept {
  if (Answer before = known_answer; before == Answer::unknown) {
    const CallGuard guard;
    known_answer.compare_exchange_strong(before, daemon_parks() ? Answer::yes : Answer::no);
  }
  return known_answer == Answer::yes;
}

bool needs_gate(const char* name) noexcept {
  if (!is_named_like_nvidias(name) ||
      starts_with_any(name, {"cuDriverGetVersion", "cuGetError", "nvmlErrorString"}))
    return false;
  // A checkpoint suspends NVML too. But a program that uses only that is a monitor, and has nothing to park.
  if (starts_with(name, "nvml") && known_answer != Answer::yes && !is_given_a_job()) return false;
  return has_gates();
}

void* gate(const char* name, void* function) noexcept {
  if (function == nullptr || is_ours(function) || is_gate(function) || !needs_gate(name)) return function;
  for (GateEntry& entry : entries) {
    void* taken = entry.function;
    if (taken == nullptr) entry.function.compare_exchange_strong(taken, function);
    if (taken != nullptr && taken != function) continue;
    entry.kind = submits_work(name) ? any_call | work_call : any_call;
    entry.obstacle = obstacle_of(name);
    entry.question = question_named(name);
    return code_of(entry);
  }
  if (BudgetClient* client = BudgetClient::peek()) client->note_park_obstacle(ParkObstacle::too_many_drivers);
  return function;
}

bool is_gate(const void* function) {
  return is_between(function, &gates_begin[0], &gates_end[0]);
}

bool close_gate(Millis deadline) {
  is_closed = 1;
  // Where a sandbox forbids the call, the pause has to do: a store waits in a buffer for far less than that.
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0) != 0 ||
      syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0) != 0)
    poll(nullptr, 0, pause_ms);
  if (await_all_outside(deadline)) return true;
  open_gate();
  return false;
}

void admit_questions() {
  takes_questions = true;
}

bool is_question_stuck() {
  constexpr Millis longest_answer = 200;
  return takes_questions && !await_all_outside(steady_millis() + longest_answer);
}

void hold_questions() {
  constexpr Millis longest_answer = 1000;
  if (takes_questions.exchange(false)) (void)await_all_outside(steady_millis() + longest_answer);
}

void open_gate() {
  is_closed = 0;
  syscall(SYS_futex, &is_closed, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void break_gate() {
  is_broken = true;
  syscall(SYS_futex, &is_closed, FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool is_gate_closed() {
  return is_closed != 0 && !is_broken;
}

void await_gate(Millis timeout) {
  const timespec time{static_cast<time_t>(timeout / 1000), static_cast<long>(timeout % 1000 * 1'000'000)};
  syscall(SYS_futex, &is_closed, FUTEX_WAIT_PRIVATE, 1, &time);
}

Calls take_calls() {
  unsigned kinds = 0;
  for (ThreadRecord* record = records; record != nullptr; record = record->next)
    kinds |= record->kinds.exchange(0);
  return {(kinds & any_call) != 0, (kinds & work_call) != 0, is_anybody_else_inside()};
}

GatePass::GatePass(bool even_if_closed) {
  if (!has_gates()) return;
  own_record().is_inside = true;
  is_valid_ = even_if_closed || is_closed == 0;
}

GatePass::~GatePass() {
  if (auto* own = static_cast<ThreadRecord*>(gpubudget_thread_state.gate_record)) own->is_inside = false;
}

}  // namespace gb::hooks::cuda
