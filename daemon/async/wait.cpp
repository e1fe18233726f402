#include "daemon/async/wait.hpp"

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

void Wait::wake() {
  timer_.cancel();
}

Task<> Wait::sleep(Millis at_most) {
  if (cancelled_) co_return;
  timer_.expires_at(std::min(deadline_, from_now(at_most)));
  co_await until_expired(timer_);
}

Millis Wait::elapsed() const {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start_).count();
}

}  // namespace gb
