#include "daemon/async/asio.hpp"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/impl/src.hpp>

namespace gb {
namespace {

constexpr auto with_error_code = asio::as_tuple(asio::use_awaitable);

}  // namespace

void spawn(asio::io_context& io, Task<> task, std::function<void(std::exception_ptr)> done) {
  asio::co_spawn(io, std::move(task), [done = std::move(done)](const std::exception_ptr& error) {
    if (done) return done(error);
    if (error) std::rethrow_exception(error);
  });
}

// Not co_spawn on the pool: its result would queue behind whatever the pool was given meanwhile.
Task<> run_on(asio::thread_pool& pool, std::function<void()> work) {
  std::exception_ptr thrown;
  const auto start = [&](auto resume) {
    auto busy = asio::make_work_guard(resume);
    asio::post(pool, [&, resume = std::move(resume), busy = std::move(busy)]() mutable {
      try {
        work();
      } catch (...) {
        thrown = std::current_exception();
      }
      asio::post(std::move(resume));
    });
  };
  co_await asio::async_initiate<decltype(asio::use_awaitable), void()>(start, asio::use_awaitable);
  if (thrown) std::rethrow_exception(thrown);
}

Task<bool> until_readable(Descriptor& descriptor) {
  const auto [error] = co_await descriptor.async_wait(Descriptor::wait_read, with_error_code);
  co_return !error;
}

Task<bool> until_writable(Descriptor& descriptor) {
  const auto [error] = co_await descriptor.async_wait(Descriptor::wait_write, with_error_code);
  co_return !error;
}

Task<bool> until_expired(asio::steady_timer& timer) {
  const auto [error] = co_await timer.async_wait(with_error_code);
  co_return !error;
}

}  // namespace gb
