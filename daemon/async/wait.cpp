#include "daemon/async/wait.hpp"

#include <optional>

namespace gb {
namespace {

Clock::time_point from_now(Millis time) {
  constexpr Millis century = Millis{100} * 365 * 24 * 3600 * 1000;
  return time >= century ? Clock::time_point::max() : Clock::now() + std::chrono::milliseconds(time);
}

}  // namespace

void WaitList::wake_all() const {
  for (Wait* wait : waits_) wait->wake();
}

void WaitList::cancel_all() const {
  for (Wait* wait : waits_) wait->cancelled_ = true;
  wake_all();
}

Wait::Wait(asio::io_context& io, Millis timeout) : timer_(io), deadline_(from_now(timeout)) {}

Wait::~Wait() {
  for (WaitList* list : lists_) list->waits_.erase(this);
}

void Wait::join(WaitList& list) {
  if (list.waits_.insert(this).second) lists_.push_back(&list);
}

Task<> Wait::sleep(Millis at_most) {
  if (cancelled_) co_return;
  timer_.expires_at(std::min(deadline_, from_now(at_most)));
  co_await until_expired(timer_);
}

Task<bool> within(asio::io_context& io, Task<> task, Millis timeout) {
  struct Outcome {
    WaitList ended;
    std::optional<std::exception_ptr> error;
  };
  const auto outcome = std::make_shared<Outcome>();
  Wait wait(io, timeout, outcome->ended);
  spawn(io, std::move(task), [outcome](const std::exception_ptr& error) {
    outcome->error = error;
    outcome->ended.wake_all();
  });
  while (!outcome->error && !wait.is_over()) co_await wait.sleep();
  if (const std::exception_ptr error = outcome->error.value_or(nullptr)) std::rethrow_exception(error);
  co_return outcome->error.has_value();
}

}  // namespace gb
