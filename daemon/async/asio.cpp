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
