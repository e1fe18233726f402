#include "client/session/session.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "proto/model/text.hpp"
#include "proto/wire/address.hpp"

namespace gb {
namespace {

constexpr Millis greeting_timeout = 10'000;
constexpr std::size_t max_idle_channels = 8;

// A session may connect again long after the program has changed its directory.
std::string absolute(const std::string& path) {
  std::array<char, sizeof(sockaddr_un::sun_path)> directory{};
  if (path.starts_with('/') || getcwd(directory.data(), directory.size()) == nullptr) return path;
  std::string whole = directory.data() + ("/" + path);
  return whole.size() < directory.size() ? whole : path;
}

std::optional<Size> limit_from_environment() {
  const std::string text = environment(limit_variable);
  if (text.empty()) return std::nullopt;
  try {
    return parse_limit(text);
  } catch (const Error& error) {
    throw Error(Cause::invalid, std::string("$") + limit_variable + ": " + error.what());
  }
}

}  // namespace

Session::Session(const std::string& socket, message::Role role, std::optional<std::string> job_token)
    : socket_(absolute(socket_to_connect(socket))) {
  is_own_.as<bool>() = true;
  idle_.reserve(max_idle_channels);
  hello_.role = role;
  if (role != message::Role::observer) {
    hello_.job_token = job_token ? std::move(*job_token) : environment(job_variable);
    hello_.limit = limit_from_environment();
  }
  std::unique_ptr<Channel> channel = connect(welcome_);
  if (role >= message::Role::library) page_ = Mapping::shared(channel->take_descriptor(), credit_page_bytes);
  hello_.session = welcome_.session;
  for (const DeviceInfo& device : welcome_.devices) devices_.at(device.index) = &device;
  idle_.push_back(std::move(channel));
}

Session::~Session() {
  try {
    if (hello_.role != message::Role::observer) (void)ask(message::Goodbye{}, {.timeout = greeting_timeout});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the daemon sees the page go
  }
}

std::unique_ptr<Channel> Session::connect(message::Welcome& welcome) {
  auto channel = std::make_unique<Channel>(socket_);
  welcome = std::move(*channel->ask(hello_, {.timeout = greeting_timeout}));
  return channel;
}

void Session::check_not_inherited() const {
  if (is_inherited())
    throw Error(Cause::forked, "this client belongs to the parent process: connect anew after a fork");
}

Session::Borrowed Session::borrow() {
  check_not_inherited();
  while (true) {
    std::unique_ptr<Channel> channel;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      channel = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!channel) break;
    if (channel->is_ours()) return {channel.release(), {this}};
  }
  message::Welcome again;
  return {connect(again).release(), {this}};
}

void Session::GiveBack::operator()(Channel* channel) const noexcept {
  std::unique_ptr<Channel> owned(channel);
  const std::scoped_lock lock(session->mutex_);
  if (owned->is_settled() && session->idle_.size() < max_idle_channels)
    session->idle_.push_back(std::move(owned));
}

void Session::ring() noexcept {
  const int program_errno = errno;
  try {
    borrow()->tell(message::Ring{});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the daemon's rounds find the credit
  }
  errno = program_errno;
}

DeviceSet Session::usable_devices() const {
  DeviceSet usable = welcome_.job_devices;
  if (usable.empty()) {
    for (const DeviceInfo& device : welcome_.devices) usable.insert(device.index);
  }
  const char* visible = secure_getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return usable;
  usable = usable & cuda_visible_devices(welcome_.devices, visible);
  if (usable.empty())
    throw Error(Cause::invalid, "CUDA_VISIBLE_DEVICES=" + quote(visible) + " leaves no managed device");
  return usable;
}

}  // namespace gb
