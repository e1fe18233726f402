// Around anything that makes system calls in somebody else's process: the program's errno stays its own, and
// a cancelled thread does not unwind through us.
#pragma once

#include <pthread.h>

#include <cerrno>

namespace gb {

class Discreet {
 public:
  Discreet() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  Discreet(const Discreet&) = delete;
  Discreet& operator=(const Discreet&) = delete;
  ~Discreet() {
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

 private:
  int errno_ = errno;
  int cancel_state_ = 0;
};

}  // namespace gb
