#pragma once

#include "client/lib/boundary.hpp"

struct gpubudget_buffer {
  std::shared_ptr<gb::ClientSession> session;
  gb::message::Claim claim;
};
