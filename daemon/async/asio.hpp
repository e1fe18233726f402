// The part of Asio that the daemon uses. One thread runs the io_context and owns all state; other threads
// only ever run a function that it is waiting for.
#pragma once

#include <functional>
#include <utility>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace gb {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using Descriptor = asio::posix::stream_descriptor;
template <class T = void>
using Task = asio::awaitable<T>;

// Starts a task that nobody waits for. What it throws ends the daemon, unless `done` takes it.
void spawn(asio::io_context& io, Task<> task, std::function<void(std::exception_ptr)> done = nullptr);

// These are false if the wait was cancelled.
Task<bool> until_readable(Descriptor& descriptor);
Task<bool> until_writable(Descriptor& descriptor);
Task<bool> until_expired(asio::steady_timer& timer);

}  // namespace gb
