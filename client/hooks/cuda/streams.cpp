// The streams on which frees may still be pending. The driver cannot trim what they will free until the
// host has waited for them. Waiting for a whole context instead would spoil any capture in it.
#include <map>

#include "client/hooks/cuda/reservoir.hpp"

namespace gb::hooks::cuda {
namespace {

struct Freeing {
  std::mutex waiting;  // so that no stream is destroyed while we wait for it
  std::mutex mutex;    // never held across a call to the driver
  std::map<Stream, const Api*> streams;
};
constinit ForkLocal<Freeing> freeing;

}  // namespace

void note_free(const Api& api, Stream stream) noexcept {
  try {
    Freeing& all = freeing.get();
    const std::scoped_lock lock(all.mutex);
    all.streams[stream] = &api;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is only less to trim
  }
}

void wait_for_frees() noexcept {
  Freeing* all = freeing.peek();
  if (all == nullptr) return;
  const std::scoped_lock waiting(all->waiting);
  std::unique_lock lock(all->mutex);
  const auto streams = std::exchange(all->streams, {});
  lock.unlock();
  for (const auto& [stream, api] : streams) {
    const Relaxed relaxed(*api);
    if (int state = not_capturing;
        api->cuStreamIsCapturing(stream, &state) == success && state == not_capturing)
      api->cuStreamSynchronize(stream);
  }
}

void forget_streams() noexcept {
  if (Freeing* all = freeing.peek()) {
    const std::scoped_lock lock(all->waiting, all->mutex);
    all->streams.clear();
  }
}

Status destroy_stream(To<Stream> next, Stream stream) {
  if (Freeing* all = freeing.peek()) {
    const std::scoped_lock lock(all->waiting, all->mutex);
    all->streams.erase(stream);
  }
  return next(stream);
}

}  // namespace gb::hooks::cuda
