// The streams on which frees may still be pending. The driver cannot trim what they will free until the
// host has waited for them. Waiting for a whole context instead would spoil any capture in it.
#include <map>

#include "client/hooks/cuda/reservoir.hpp"

namespace gb::hooks::cuda {
namespace {

struct Freeing {
  explicit Freeing(const Api& owner) : api(&owner) {}

  void retire() {
    const std::scoped_lock lock(in_use);
    is_gone = true;
  }

  const Api* api;
  std::atomic<bool> has_frees = true;
  std::mutex in_use;  // so that it is not destroyed while we wait for it
  bool is_gone = false;
};

struct Streams {
  std::mutex mutex;  // never held across a call to the driver
  std::map<Stream, std::shared_ptr<Freeing>> freeing;
};
constinit ForkLocal<Streams> streams;

// One that is capturing is left alone.
template <class Visit>
void visit_streams_with_frees(Visit visit) noexcept {
  Streams* all = streams.peek();
  if (all == nullptr) return;
  std::unique_lock lock(all->mutex);
  for (auto at = all->freeing.begin(); at != all->freeing.end();) {
    const auto [stream, freeing] = *at;
    lock.unlock();
    if (const std::scoped_lock in_use(freeing->in_use); !freeing->is_gone && freeing->has_frees) {
      const Relaxed relaxed(*freeing->api);
      if (int state = not_capturing;
          freeing->api->cuStreamIsCapturing(stream, &state) == success && state == not_capturing)
        visit(stream, *freeing);
    }
    lock.lock();
    at = all->freeing.upper_bound(stream);
  }
}

}  // namespace

void note_free(const Api& api, Stream stream) noexcept {
  try {
    Streams& all = streams.get();
    const std::scoped_lock lock(all.mutex);
    if (const auto known = all.freeing.find(stream); known != all.freeing.end()) {
      known->second->has_frees = true;
    } else {
      all.freeing.emplace(stream, std::make_shared<Freeing>(api));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is only less to trim
  }
}

void wait_for_frees() noexcept {
  visit_streams_with_frees([](Stream stream, Freeing& freeing) {
    freeing.has_frees = false;
    freeing.api->cuStreamSynchronize(stream);
  });
}

void keep_until_frees_are_done(const std::shared_ptr<Reservoir>& pool) noexcept {
  visit_streams_with_frees(
      [&](Stream stream, Freeing& freeing) { drop_when_reached(*freeing.api, stream, pool); });
}

void forget_streams() noexcept {
  Streams* all = streams.peek();
  if (all == nullptr) return;
  std::unique_lock lock(all->mutex);
  const auto forgotten = std::exchange(all->freeing, {});
  lock.unlock();
  for (const auto& [stream, freeing] : forgotten) freeing->retire();
}

Status destroy_stream(To<Stream> next, Stream stream) {
  if (Streams* all = streams.peek()) {
    std::unique_lock lock(all->mutex);
    const auto listed = all->freeing.extract(stream);
    lock.unlock();
    if (listed) listed.mapped()->retire();
  }
  return next(stream);
}

}  // namespace gb::hooks::cuda
