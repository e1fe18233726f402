// Keeps `top`'s readings fresh. Asking and hearing are separate steps, so that the keys still work while
// a daemon is stopped; one that has gone is looked for again at each interval.
#pragma once

#include "client/cli/top/view.hpp"
#include "client/session/channel.hpp"

namespace gb::cli {

class Feed {
 public:
  // Throws if there is no daemon to begin with.
  Feed(std::string socket, Millis interval);

  [[nodiscard]] const Readings& readings() const { return readings_; }

  // Asks if it is time to. Returns how long it will be until the next time.
  Millis tick();
  // Call hear() when this is readable. It is -1 while there is no connection.
  [[nodiscard]] int descriptor() const { return channel_ ? channel_->socket() : -1; }
  void hear();

 private:
  void connect();
  void ask();
  void lose(const std::exception& error);
  void record(DeviceIndex device, std::optional<Sample> sample);
  void record_gap();

  std::string given_socket_;
  Readings readings_;
  std::unique_ptr<Channel> channel_;
  bool is_greeted_ = false;
  std::optional<Millis> asked_;  // while an answer is due
  Millis next_tick_ = 0;
};

}  // namespace gb::cli
