#include "client/cli/top/feed.hpp"

#include "client/cli/render/report.hpp"
#include "proto/wire/address.hpp"

namespace gb::cli {
namespace {

using std::chrono::milliseconds;

constexpr std::size_t max_samples = 1024;  // wider than any terminal
constexpr Millis silence_to_report = 2000;

}  // namespace

Feed::Feed(std::string socket, Millis interval)
    : given_socket_(std::move(socket)), readings_{.interval = interval} {
  connect();
}

void Feed::connect() {
  const std::string socket = socket_to_connect(given_socket_);
  channel_ = std::make_unique<Channel>(socket);
  channel_->send(message::Hello{.role = message::Role::observer});
  readings_.socket = socket;
  is_greeted_ = false;
}

milliseconds Feed::tick() {
  const Clock::time_point now = Clock::now();
  if (now >= next_tick_) {
    next_tick_ = now + milliseconds(readings_.interval);
    if (asked_) {
      const Millis silence = std::chrono::floor<milliseconds>(now - *asked_).count();
      if (silence >= silence_to_report)
        readings_.trouble = "the daemon has not answered for " + format_time(silence);
      record_gap();
    } else {
      ask();
    }
  }
  return std::chrono::ceil<milliseconds>(next_tick_ - now);
}

void Feed::ask() {
  try {
    if (!channel_) connect();
    channel_->send(message::Report{});
    channel_->send(message::Refusals{});
    asked_ = Clock::now();
  } catch (const Error& error) {
    lose(error);
  }
}

void Feed::hear() {
  try {
    const WaitOptions waiting{.timeout = silence_to_report};
    if (!std::exchange(is_greeted_, true)) (void)channel_->receive<message::Welcome>(waiting);
    readings_.snapshot =
        parse_report<pb::Snapshot>(channel_->receive<message::Report::Answer>(waiting)->bytes);
    for (const pb::Snapshot::Device& device : readings_.snapshot.devices())
      record(device.index(), Sample{device.used_bytes(), device.reserved_bytes()});
    readings_.refusals =
        parse_report<pb::RefusalLog>(channel_->receive<message::Refusals::Answer>(waiting)->bytes);
    readings_.time_ms =
        std::chrono::floor<milliseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
    readings_.trouble.clear();
    asked_.reset();
  } catch (const Error& error) {
    if (readings_.time_ms == 0 && error.cause() == Cause::denied) throw;  // trying again will not help
    lose(error);
  }
}

void Feed::lose(const std::exception& error) {
  channel_.reset();
  asked_.reset();
  readings_.trouble = std::string("reconnecting: ") + error.what();
  record_gap();
}

void Feed::record(DeviceIndex device, std::optional<Sample> sample) {
  History& history = readings_.history[device];
  if (history.size() == max_samples) history.pop_back();
  history.push_front(sample);
}

void Feed::record_gap() {
  for (const auto& [device, history] : readings_.history) record(device, std::nullopt);
}

}  // namespace gb::cli
