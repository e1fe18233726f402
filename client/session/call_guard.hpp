// Around anything that makes system calls in somebody else's process: the program's errno stays its own, and
// a cancelled thread does not unwind through us.
#pragma once

#include <pthread.h>

#include <cerrno>

namespace gb {

class CallGuard {
 public:
  CallGuard() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  CallGuard(const CallGuard&) = delete;
  CallGuard& operator=(const CallGuard&) = delete;
  ~CallGuard() {
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

 private:
  int errno_ = errno;
  int cancel_state_ = 0;
};

}  // namespace gb
