#include "client/session/session.hpp"

#include <unistd.h>

#include <cstdlib>

#include "client/session/call_guard.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"
#include "proto/wire/address.hpp"

namespace gb {
namespace {

constexpr Millis greeting_timeout = 10'000;
constexpr Millis usual_reconnect_time = 30'000;
constexpr std::size_t max_idle_channels = 8;

// A session may connect again long after the program has changed its directory.
std::string absolute(const std::string& path) {
  std::array<char, sizeof(sockaddr_un::sun_path)> directory{};
  if (path.starts_with('/') || getcwd(directory.data(), directory.size()) == nullptr) return path;
  std::string whole = directory.data() + ("/" + path);
  return whole.size() < directory.size() ? whole : path;
}

template <class Parse>
auto from_environment(const char* variable, Parse parse) -> std::optional<decltype(parse(""))> {
  const std::string text = environment(variable);
  if (text.empty()) return std::nullopt;
  try {
    return parse(text);
  } catch (const Error& error) {
    throw Error(Cause::invalid, std::string("$") + variable + ": " + error.what());
  }
}

// Everything that this process has remembered about its allocations goes by index.
void check_same_indexes(std::span<const DeviceInfo> before, std::span<const DeviceInfo> now) {
  for (const DeviceInfo& a : before) {
    for (const DeviceInfo& b : now) {
      if (same_device(a, b) != (a.index == b.index))
        throw Error(Cause::failed, "the daemon has been restarted, and numbers the devices differently");
    }
  }
}

}  // namespace

ClientSession::ClientSession(const std::string& socket, message::Role role,
                             std::optional<std::string> job_token)
    : socket_(absolute(socket_to_connect(socket))) {
  is_own_.as<bool>() = true;
  idle_.reserve(max_idle_channels);
  hello_.role = role;
  if (role != message::Role::observer) {
    hello_.job_token = job_token ? std::move(*job_token) : environment(job_variable);
    hello_.limit = from_environment(limit_variable, parse_limit);
    outage_.allow(from_environment(reconnect_variable, parse_time).value_or(usual_reconnect_time));
  }
  std::unique_ptr<Channel> channel;
  for (Retry retry(outage_); !channel;) {
    try {
      channel = connect(welcome_);
    } catch (const Error& error) {
      retry.pause(error, {.waits_for_daemon = !hello_.job_token.empty()});  // a job shows that there was one
    }
  }
  if (role == message::Role::holder) page_ = Mapping::shared(channel->take_descriptor(), credit_page_bytes);
  hello_.session = welcome_.session;
  for (const DeviceInfo& device : welcome_.devices) devices_.at(device.index) = &device;
  idle_.push_back(std::move(channel));
}

ClientSession::~ClientSession() {
  // A process that is about to end need not wait: the next daemon will see that it has.
  const WaitOptions waiting{.timeout = greeting_timeout, .waits_for_daemon = watcher_.has_value()};
  watcher_.reset();
  try {
    if (hello_.role != message::Role::observer) (void)ask(message::Goodbye{}, waiting);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the daemon sees the page go
  }
}

std::unique_ptr<Channel> ClientSession::connect(message::Welcome& welcome) {
  const std::scoped_lock one_resumes(connecting_);
  std::unique_ptr<Channel> channel;
  try {
    channel = std::make_unique<Channel>(socket_);
    welcome = std::move(*channel->ask(hello_, {.timeout = greeting_timeout}));
    if (welcome.adrift) resume(*channel, welcome);
    channel->epoch = holdings_.epoch();
    outage_.note_presence();
    return channel;
  } catch (const Error& error) {
    if (error.cause() != Cause::no_daemon) throw;
    // A newcomer does not wait for a daemon that is away; but one that hangs up on it may still be there.
    if (hello_.session == 0 && channel && channel->is_dead()) {
      outage_.note_presence();
    } else {
      outage_.note_absence();
    }
    throw;
  }
}

// Other threads go on spending and refunding meanwhile.
void ClientSession::resume(Channel& channel, const message::Welcome& welcome) {
  check_same_indexes(welcome_.devices, welcome.devices);
  const WaitOptions waiting{.timeout = greeting_timeout};
  const message::Resumed resumed = std::move(*channel.ask(holdings_.begin_epoch(page()), waiting));
  const Mapping old = page_.exchange(Mapping::shared(channel.take_descriptor(), credit_page_bytes));
  holdings_.carry_over(old.as<CreditPage>(), page());
  channel.tell(message::Ring{});

  std::vector<std::uint64_t> strays;
  for (const message::Number& handle : resumed.handles) {
    if (!holdings_.has_handle(handle.value)) strays.push_back(handle.value);
  }
  strays_ += strays.size();
  try {
    for (; !strays.empty(); strays.pop_back()) (void)channel.ask(message::Close{strays.back()}, waiting);
  } catch (const Error&) {
    for (const std::uint64_t handle : strays) holdings_.owe_close(handle);
    throw;
  }
}

void ClientSession::stay_in_touch() noexcept {
  try {
    watcher_.emplace([this] { catch_up(); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): then its next call resumes it
  }
}

void ClientSession::catch_up() noexcept {
  try {
    if (!drop_dead_channels()) borrow();
    for (const std::uint64_t handle : holdings_.take_owed_closes())
      send_close(handle, {.timeout = greeting_timeout, .waits_for_daemon = false});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): until the next look
  }
}

bool ClientSession::drop_dead_channels() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(idle_, [](const auto& channel) { return channel->is_dead(); });
  return !idle_.empty();
}

void ClientSession::check_not_inherited() const {
  if (is_inherited())
    throw Error(Cause::forked, "this client belongs to the parent process: connect anew after a fork");
}

ClientSession::Borrowed ClientSession::borrow() {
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

void ClientSession::GiveBack::operator()(Channel* channel) const noexcept {
  std::unique_ptr<Channel> owned(channel);
  if (owned->is_broken()) session->drop_dead_channels();
  const std::scoped_lock lock(session->mutex_);
  if (owned->is_settled() && session->idle_.size() < max_idle_channels)
    session->idle_.push_back(std::move(owned));
}

std::uint64_t ClientSession::remove(const std::string& name) {
  bool is_repeat = false;
  for (Retry retry(outage_);; is_repeat = true) {
    try {
      return borrow()->ask(message::Remove{name})->value;
    } catch (const Error& error) {
      if (is_repeat && error.cause() == Cause::not_found) return 0;  // the first attempt may have done it
      retry.pause(error);
    }
  }
}

void ClientSession::close(std::uint64_t handle) noexcept {
  if (is_inherited()) return;
  try {
    holdings_.drop_handle(handle);
    send_close(handle, {.waits_for_daemon = false});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): no memory; it goes with the session
  }
}

// No handle is given out twice, so one that is closed again does no harm.
void ClientSession::send_close(std::uint64_t handle, const WaitOptions& waiting) {
  try {
    (void)ask(message::Close{handle}, waiting);
  } catch (const Error& error) {
    if (error.cause() != Cause::not_found) holdings_.owe_close(handle);
  }
}

void ClientSession::ring() noexcept {
  const CallGuard guard;
  try {
    borrow()->tell(message::Ring{});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the daemon's rounds find the credit
  }
}

DeviceSet ClientSession::usable_devices() const {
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
