// Speeds up the driver's checkpoints, which spend most of their time on the host and on one thread: in one
// mmap(MAP_POPULATE) of small pages for the image, in copying it 2 MiB at a time, and in unmapping it. The
// driver makes these calls through libc. While this object lives, the driver's own references to them, and
// nobody else's, lead to versions that use huge pages and several threads.
#pragma once

#include <functional>
#include <thread>
#include <vector>

namespace gb::hooks::cuda {

// One at a time. If anything about it fails, the driver only goes at its own pace.
class FastCopies {
 public:
  FastCopies() noexcept;
  FastCopies(const FastCopies&) = delete;
  FastCopies& operator=(const FastCopies&) = delete;
  ~FastCopies();

 private:
  std::vector<std::function<void()>> undo_;
  std::vector<std::jthread> helpers_;
};

}  // namespace gb::hooks::cuda
