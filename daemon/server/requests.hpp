// What the daemon does for each request. A coroutine takes its arguments by value, since it outlives
// the frame that they came in.
#pragma once

#include "daemon/server/call.hpp"

namespace gb {

// Throws if the connection must be dropped.
void dispatch(Service& service, Connection& connection, const pb::Request& request);

// credit_requests.cpp
void report_available(const Call& call, const pb::Available& request);
void spend(const Call& call, const pb::Spend& request);
void ring(const Call& call);
void resume(const Call& call, const pb::Resume& request);
void reserve(const Call& call, pb::Demand demand);

// buffer_requests.cpp
Task<> allocate(Call call, pb::Allocate request);
Task<> open_buffer(Call call, pb::Named request);
Task<> remove_buffer(Call call, pb::Named request);
void close_handle(const Call& call, std::uint64_t handle);

// transfer_requests.cpp
Task<> attach(Call call, std::uint64_t handle);
void open_window(const Call& call);
Task<> pin_window(Call call, std::uint64_t handle);
Task<> transfer(Call call, pb::Transfer request);
Task<> checksum(Call call, std::uint64_t handle);

// job_requests.cpp
Task<> open_job(Call call, pb::OpenJob request);
Task<> watch(Call call);
void summarize(const Call& call);
void take_notice(const Call& call, const pb::Notice& notice);
void release(const Call& call, std::uint64_t job_id);

}  // namespace gb
