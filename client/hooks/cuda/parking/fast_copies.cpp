#include "client/hooks/cuda/parking/fast_copies.hpp"

#include <sched.h>
#include <sys/mman.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstring>

#include "client/hooks/linker/loaded_objects.hpp"
#include "client/session/background.hpp"
#include "proto/model/quantity.hpp"

namespace gb::hooks::cuda {
namespace {

constexpr int max_threads = 12;  // more were no faster on an H200
constexpr std::size_t copy_piece_bytes = 64 * kib;
constexpr std::size_t page_piece_bytes = 32 * mib;

// Shares one task at a time among whoever helps. A copy lasts some tens of microseconds, which is less than
// it takes to wake a thread, so the helpers spin. The caller takes pieces too, and waits only for those that
// have been begun: a helper that is not running delays nobody, and with none the caller does it all.
class Crew {
 public:
  template <class Work>
  void share(std::size_t bytes, std::size_t piece_bytes, const Work& work) {
    if (is_busy_.exchange(true)) return work(0, bytes);
    const auto piece = [&](std::size_t index) {
      work(index * piece_bytes, std::min(piece_bytes, bytes - index * piece_bytes));
    };
    task_ = &piece;
    run_ = [](const void* task, std::size_t index) { (*static_cast<decltype(&piece)>(task))(index); };
    unclaimed_ = unfinished_ = (bytes + piece_bytes - 1) / piece_bytes;
    while (take_piece()) {
    }
    while (unfinished_ != 0) sched_yield();
    is_busy_ = false;
  }

  void help(const std::stop_token& stop) {
    constexpr int spins_before_rest = 1'000'000;  // about a millisecond
    constexpr timespec rest{.tv_nsec = 100'000};
    for (int spins = 0; !stop.stop_requested();) {
      spins = take_piece() ? 0 : std::min(spins + 1, spins_before_rest);
      if (spins == spins_before_rest) nanosleep(&rest, nullptr);
    }
  }

 private:
  // The task cannot end, and so cannot change, while a piece of it is claimed.
  bool take_piece() {
    std::size_t left = unclaimed_;
    do {
      if (left == 0) return false;
    } while (!unclaimed_.compare_exchange_weak(left, left - 1));
    run_(task_, left - 1);
    --unfinished_;
    return true;
  }

  std::atomic<bool> is_busy_ = false;
  const void* task_ = nullptr;
  void (*run_)(const void* task, std::size_t index) = nullptr;
  alignas(64) std::atomic<std::size_t> unclaimed_ = 0;
  alignas(64) std::atomic<std::size_t> unfinished_ = 0;
};

// Never destroyed: a thread of the driver's may still be inside a call when the references are put back.
constinit Crew crew;

// Stores that pass the cache by. No core reads what is copied, and the GPU takes it from memory much faster
// than from the caches of a dozen cores: this alone saves a quarter of a restore.
void copy_past_cache(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t done = 0;
#if defined(__x86_64__)
  constexpr std::size_t line_bytes = 64;
  constexpr std::size_t prefetch_bytes = 2 * kib;
  // NOLINTBEGIN(portability-simd-intrinsics)
  for (; reinterpret_cast<std::uintptr_t>(to) % line_bytes == 0 && done + line_bytes <= bytes;
       done += line_bytes) {
    __builtin_prefetch(from + done + prefetch_bytes, 0, 2);
    for (std::size_t at = done; at < done + line_bytes; at += sizeof(__m128i))
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
  _mm_sfence();
  // NOLINTEND(portability-simd-intrinsics)
#endif
  std::memmove(to + done, from + done, bytes - done);
}

// It uses memmove, since libc has two versions of memcpy and the hooks would get the slower.
void* copy_with_crew(void* to, const void* from, std::size_t bytes) {
  if (bytes < mib) return std::memmove(to, from, bytes);
  crew.share(bytes, copy_piece_bytes, [=](std::size_t offset, std::size_t size) {
    copy_past_cache(static_cast<std::byte*>(to) + offset, static_cast<const std::byte*>(from) + offset, size);
  });
  return to;
}

void* map_with_crew(void* address, std::size_t bytes, int protection, int flags, int file, off_t offset) {
  constexpr int image_flags = MAP_ANONYMOUS | MAP_POPULATE;
  if ((flags & image_flags) != image_flags || (protection & PROT_WRITE) == 0 || bytes < page_piece_bytes)
    return mmap(address, bytes, protection, flags, file, offset);
  void* image = mmap(address, bytes, protection, flags & ~MAP_POPULATE, file, offset);
  if (image == MAP_FAILED) return image;
  madvise(image, bytes, MADV_HUGEPAGE);
  // A child that was forked meanwhile would keep the image for as long as it lived.
  madvise(image, bytes, MADV_DONTFORK);
  crew.share(bytes, page_piece_bytes, [=](std::size_t begin, std::size_t size) {
    for (std::size_t at = begin; at < begin + size; at += 4 * kib) static_cast<volatile char*>(image)[at] = 0;
  });
  return image;
}

int unmap_with_crew(void* address, std::size_t bytes) {
  if (bytes >= page_piece_bytes) {
    crew.share(bytes, page_piece_bytes, [=](std::size_t begin, std::size_t size) {
      madvise(static_cast<std::byte*>(address) + begin, size, MADV_DONTNEED);
    });
  }
  return munmap(address, bytes);
}

void* replacement_for(const char* name) {
  if (is_same(name, "munmap")) return reinterpret_cast<void*>(unmap_with_crew);
  if (is_same(name, "memcpy")) return reinterpret_cast<void*>(copy_with_crew);
  return is_same(name, "mmap") || is_same(name, "mmap64") ? reinterpret_cast<void*>(map_with_crew) : nullptr;
}

}  // namespace

FastCopies::FastCopies() noexcept {
  try {
    with_objects_locked([this](LoadCounts /*counts*/) {
      const LoadedObjects objects;
      for (const LoadedObject& driver : objects.all()) {
        if (!starts_with(driver.soname, "libcuda.so")) continue;
        driver.elf.for_each_reference([&](const Elf64_Rela& relocation, const char* name) {
          void* ours = replacement_for(name);
          void** slot = ours != nullptr ? driver.slot_of(relocation) : nullptr;
          if (slot == nullptr) return;
          undo_.emplace_back([driver, slot, ours, theirs = *slot] { driver.overwrite(slot, ours, theirs); });
          driver.overwrite(slot, *slot, ours);
        });
      }
    });
    cpu_set_t processors{};
    syscall(SYS_sched_getaffinity, 0, sizeof processors, &processors);
    for (int left = std::min(CPU_COUNT(&processors), max_threads); left > 1; --left)
      helpers_.push_back(start_background_thread([](const std::stop_token& stop) { crew.help(stop); }));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see the header
  }
}

FastCopies::~FastCopies() {
  // The lock keeps others of ours from changing the same pages' protection.
  with_objects_locked([this](LoadCounts /*counts*/) {
    for (const auto& undo : undo_) undo();
  });
}

}  // namespace gb::hooks::cuda
