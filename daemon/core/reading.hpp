// What a driver says is in use on a device.
#pragma once

#include <map>
#include <optional>

#include "proto/model/device.hpp"

namespace gb {

using BytesByPid = std::map<std::uint32_t, Bytes>;

struct Reading {
  struct Owner {
    std::string command;
    std::optional<std::uint32_t> uid;
  };

  Bytes total = 0;
  BytesByPid processes;    // those that the driver shows us
  bool host_pids = false;  // the pids are those of the first PID namespace, whichever we are in
  std::map<std::uint32_t, Owner> owners;
};

}  // namespace gb
