#include "client/cli/top/feed.hpp"

#include "client/cli/render/report.hpp"
#include "proto/wire/address.hpp"

namespace gb::cli {
namespace {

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

Millis Feed::tick() {
  const Millis now = steady_millis();
  if (now < next_tick_) return next_tick_ - now;
  next_tick_ = now + readings_.interval;
  if (!asked_) {
    ask();
  } else {
    if (now - *asked_ >= silence_to_report)
      readings_.trouble = "the daemon has not answered for " + format_time(now - *asked_);
    record_gap();
  }
  return readings_.interval;
}

void Feed::ask() {
  try {
    if (!channel_) connect();
    channel_->send(message::Report{});
    channel_->send(message::Refusals{});
    asked_ = steady_millis();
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
    readings_.time_ms = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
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
