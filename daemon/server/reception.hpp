// Accepts connections, and sees each through from its first byte to its last unread descriptor.
#pragma once

#include "daemon/server/service.hpp"

namespace gb {

class Reception {
 public:
  explicit Reception(Service& service);

  void open(Fd listening);
  void close();
  // Ends the calls that can go no further now that these devices are out of service. Their connections go
  // with them, since the driver may yet write to a window; their sessions stay.
  void fail_calls_on(DeviceSet failed);

  [[nodiscard]] bool is_empty() const { return connections_.empty(); }
  [[nodiscard]] WaitList& arrivals() { return arrivals_; }

 private:
  Task<> accept();
  Task<> converse(Fd socket);

  Service* service_;
  Connection::Handler handler_;
  Descriptor socket_;
  std::set<Connection*> connections_;
  WaitList arrivals_;
  WaitList closing_;
  LogThrottle complaints_;
};

}  // namespace gb
