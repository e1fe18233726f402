#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "client/cli/commands/commands.hpp"
#include "client/cli/top/feed.hpp"
#include "client/cli/top/screen.hpp"
#include "proto/model/text.hpp"
#include "proto/system/signals.hpp"

namespace gb::cli {
namespace {

// Each report takes back every holder's credit, so asking is not free for them.
constexpr Millis min_interval = 100;
constexpr Millis max_interval = 3'600'000;

Millis parse_interval(const std::string& text) {
  const Millis interval = parse_time(text);
  if (interval < min_interval || interval > max_interval)
    throw Error(Cause::invalid, "--interval: " + quote(text) + " is not between 100ms and 1h");
  return interval;
}

// Readable at a signal to end, so that the terminal is given back as after `q`.
Fd catch_ending_signals() {
  const sigset_t signals = signal_set({SIGINT, SIGTERM, SIGQUIT});
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Fd caught(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!caught) throw_errno("cannot catch signals");
  return caught;
}

// All of them, then each in turn, then all again.
std::optional<DeviceIndex> device_after(std::optional<DeviceIndex> shown, const pb::Snapshot& snapshot) {
  for (const pb::Snapshot::Device& device : snapshot.devices()) {
    if (!shown || device.index() > *shown) return device.index();
  }
  return std::nullopt;
}

// Scrolling may overshoot: the view knows where the list ends, and how long a page is.
void obey(Key key, Choices& choices, const pb::Snapshot& snapshot) {
  const auto sort_by_next = [&](std::size_t steps) {
    choices.sort_key =
        static_cast<SortKey>((static_cast<std::size_t>(choices.sort_key) + steps) % sort_key_names.size());
  };
  std::size_t& first = choices.first_job;
  if (key == Key::sort_left) sort_by_next(sort_key_names.size() - 1);
  if (key == Key::sort_right) sort_by_next(1);
  if (key == Key::reverse) choices.reversed = !choices.reversed;
  if (key == Key::next_device) choices.device = device_after(choices.device, snapshot);
  if (key == Key::up) first = saturating_sub(first, 1);
  if (key == Key::down) first += 1;
  if (key == Key::page_up) first = saturating_sub(first, choices.jobs_shown);
  if (key == Key::page_down) first += choices.jobs_shown;
  if (key == Key::home) first = 0;
  if (key == Key::end) first = snapshot.jobs_size() + snapshot.unmanaged_size();
}

}  // namespace

int top(const std::string& socket, const std::string& interval) {
  Feed feed(socket, parse_interval(interval));
  const Fd ending = catch_ending_signals();
  const Screen screen;
  Choices choices;
  while (true) {
    const std::chrono::milliseconds until_tick = feed.tick();
    screen.show(compose_screen(feed.readings(), choices, screen.extent()));

    std::array<pollfd, 3> watched{
        {{STDIN_FILENO, POLLIN}, {ending.get(), POLLIN}, {feed.descriptor(), POLLIN}}};
    poll(watched.data(), watched.size(), static_cast<int>(until_tick.count()));  // a resize interrupts it
    const auto& [keyboard, signals, daemon] = watched;
    if ((keyboard.revents & ~POLLIN) != 0 || signals.revents != 0) return 0;
    if (daemon.revents != 0) feed.hear();
    while (const std::optional<Key> key = screen.next_key()) {
      if (key == Key::quit) return 0;
      obey(*key, choices, feed.readings().snapshot);
    }
  }
}

}  // namespace gb::cli
