#include "proto/system/copy.hpp"

#include <algorithm>
#include <cstring>
#include <thread>
#include <vector>

#include "proto/model/quantity.hpp"
#include "proto/system/signals.hpp"

namespace gb {

void copy_in_parallel(std::span<const std::byte> from, std::byte* to) {
  constexpr std::size_t min_share_bytes = 2 * mib;  // for which a thread is worth starting
  static const std::size_t max_threads = std::clamp(std::thread::hardware_concurrency() / 2, 1U, 8U);
  const std::size_t threads = std::clamp<std::size_t>(from.size() / min_share_bytes, 1, max_threads);
  const std::size_t share = from.size() / threads;
  std::vector<std::jthread> helpers;
  if (threads > 1) {
    helpers.reserve(threads);
    const SignalsBlocked inherited_by_the_helpers;
    try {
      for (; helpers.size() + 1 < threads; from = from.subspan(share), to += share) {
        helpers.emplace_back([=] { std::memcpy(to, from.data(), share); });
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): this thread copies the rest
    }
  }
  std::memcpy(to, from.data(), from.size());
}

}  // namespace gb
