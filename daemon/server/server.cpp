#include "daemon/server/server.hpp"

#include <spdlog/spdlog.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>

#include "daemon/server/listener.hpp"
#include "daemon/server/metrics_page.hpp"
#include "daemon/server/metrics_server.hpp"
#include "daemon/server/requests.hpp"
#include "daemon/server/snapshot.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/address.hpp"

namespace gb {
namespace {

constexpr Millis round_interval = 400;
constexpr Millis accept_retry_interval = 50;
constexpr unsigned max_stopping_seconds = 20;

sigset_t handled_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  return signals;
}

class Server {
 public:
  Server(const CommandLine& command_line, Listener& listener, const cl::Discovery& discovery,
         const Settings& settings)
      : command_line_(&command_line),
        listener_(&listener),
        managed_(choose_devices(settings, discovery.devices)),
        service_(io_, discovery, managed_, make_policy(settings, managed_)) {
    service_.holders.on_arrival = [this] { idle_.wake_all(); };
  }

  void run() {
    spawn(io_, live(), [this](const std::exception_ptr& error) {
      failure_ = error;
      stop();
    });
    io_.run();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  Task<> live() {
    co_await open_devices();
    announce();
    if (const auto& address = service_.policy.settings.metrics) metrics_.listen(*address);
    socket_.assign(listener_->listen().release());
    spdlog::info("listening on {}", printable(listener_->path()));
    spawn(io_, accept());
    spawn(io_, make_rounds());
    if (command_line_->lifeline >= 0) spawn(io_, follow_lifeline());
    co_await obey_signals();
  }

  Task<> follow_lifeline() {
    lifeline_.assign(command_line_->lifeline);
    // It may outlast `run`, whose caller may be waiting for standard error to close.
    dup2(STDOUT_FILENO, STDERR_FILENO);
    char byte = '!';
    send(lifeline_.native_handle(), &byte, 1, MSG_NOSIGNAL);
    while (!stopped_ && recv(lifeline_.native_handle(), &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
      co_await until_readable(lifeline_);
    kill(getpid(), SIGTERM);
  }

  Task<> open_devices() {
    Survey& survey = service_.survey;
    co_await survey.refresh();
    if (service_.policy.settings.context_idle == 0) co_return;
    for (auto& [index, device] : service_.devices) {
      const Bytes before = service_.ledger.books().card(index).unmanaged;
      co_await device.open();
      co_await survey.refresh();
      survey.take_context_cost(index, before);
    }
  }

  void announce() const {
    for (const std::string& warning : service_.policy.warnings) spdlog::warn("{}", warning);
    for (const DeviceInfo& device : managed_) {
      spdlog::info("managing device {} ({}, {}): budget {} of {}; unmanaged use is {}", device.index,
                   device.name, name_of(device.type),
                   format_bytes(service_.policy.devices.at(device.index).budget),
                   format_bytes(device.global_bytes),
                   service_.survey.findings(device.index) != nullptr ? "watched" : "not known");
    }
  }

  Task<> obey_signals() {
    const sigset_t handled = handled_signals();
    Descriptor signals(io_, signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
    while (true) {
      signalfd_siginfo signal{};
      if (read(signals.native_handle(), &signal, sizeof signal) != sizeof signal) {
        co_await until_readable(signals);
      } else if (signal.ssi_signo == SIGHUP) {
        co_await reload();
      } else {
        spdlog::info("stopping");
        co_return;
      }
    }
  }

  Task<> reload() {
    try {
      Policy policy;
      co_await service_.users.look_up([&] { policy = make_policy(load_settings(*command_line_), managed_); });
      const Settings& old = service_.policy.settings;
      if (policy.settings.socket != old.socket || policy.settings.state_dir != old.state_dir ||
          policy.settings.selectors != old.selectors || policy.settings.metrics != old.metrics) {
        policy.warnings.emplace_back(
            "the socket, the metrics address, the state directory and the choice of devices change only at a "
            "restart");
      }
      service_.adopt(std::move(policy));
      announce();
      spdlog::info("reloaded the configuration");
    } catch (const Error& error) {
      spdlog::error("not reloaded; the old settings stay in force: {}", error.what());
    }
  }

  // What no event announces: drivers' figures, an exec, a holder that was stopped before it could ring.
  Task<> make_rounds() {
    Wait wait(io_, forever);
    wait.join(stopping_);
    while (!stopped_) {
      if (service_.holders.sessions().empty() && !service_.survey.has_meters()) {
        Wait arrival(io_, forever);
        arrival.join(idle_);
        arrival.join(stopping_);
        co_await arrival.sleep();
      }
      co_await wait.sleep(round_interval);
      service_.holders.look_for_execs();
      if (!service_.ledger.queues().waiters().empty()) {
        service_.creditors.sweep(service_.ledger.books().devices());
        spawn(io_, service_.residency.relieve_waiters(),
              [](const std::exception_ptr&) {});  // the next round tries again
      }
      co_await service_.survey.refresh();
    }
  }

  Task<> accept() {
    Wait pause(io_, forever);
    pause.join(stopping_);
    while (!stopped_) {
      Fd socket(accept4(socket_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (socket) {
        spawn(io_, converse(std::move(socket)), [](const std::exception_ptr&) {});
        co_await asio::post(io_, asio::use_awaitable);
      } else if (errno == EAGAIN) {
        co_await until_readable(socket_);
      } else {
        if (complaints_.allows()) spdlog::warn("cannot accept a connection: {}", errno_text(errno));
        co_await pause.sleep(accept_retry_interval);
      }
    }
  }

  Task<> converse(Fd socket) {
    Peer peer = Peer::of(socket.get());
    const UserRef user = service_.users.get(peer.uid);
    const auto connection = std::make_shared<Connection>(io_, std::move(socket), std::move(peer), user);
    connections_.insert(connection.get());
    Lease lease;
    try {
      lease = service_.users.lease(user, {Resource::connections, Resource::descriptors});
      co_await service_.users.learn_name(user->uid);
      if (!stopped_) co_await connection->serve(handler_);
    } catch (const std::exception& error) {
      connection->send(error_reply(error));
      if (complaints_.allows())
        spdlog::warn("dropped a client: pid={} user={}: {}", connection->peer().pid, user->name(),
                     error.what());
    }
    connection->close();
    connections_.erase(connection.get());
    service_.holders.detach(*connection);

    // Descriptors that a client leaves unread count against the daemon even after it hangs up.
    Wait pause(io_, forever);
    pause.join(stopping_);
    while (!stopped_ && connection->has_unread_descriptors()) co_await pause.sleep(round_interval);
  }

  std::string scrape() {
    pb::Snapshot snapshot;
    take_snapshot(service_, snapshot);
    return metrics_page(snapshot, service_.refusals.counts(), service_.admission.wait_times());
  }

  // Every task is told to end, so that run() returns with nothing in progress.
  void stop() {
    stopped_ = true;
    (void)std::signal(SIGALRM, SIG_DFL);
    alarm(max_stopping_seconds);  // a driver call may hang
    listener_->unlink();
    socket_.close();
    lifeline_.close();
    metrics_.stop();
    stopping_.cancel_all();
    for (Connection* connection : connections_) connection->close();
    service_.holders.end_all();
    service_.residency.stop();
    service_.store.clear();
    for (auto& [index, device] : service_.devices) device.stop();
  }

  const CommandLine* command_line_;
  Listener* listener_;
  std::vector<DeviceInfo> managed_;
  asio::io_context io_{1};
  Service service_;
  Connection::Handler handler_ = [this](Connection& connection, const pb::Request& request) {
    dispatch(service_, connection, request);
  };
  MetricsServer metrics_{io_, [this] { return scrape(); }};
  Descriptor socket_{io_};
  Descriptor lifeline_{io_};
  std::set<Connection*> connections_;
  WaitList stopping_;
  WaitList idle_;
  LogThrottle complaints_;
  std::exception_ptr failure_;
  bool stopped_ = false;
};

}  // namespace

void block_signals() {
  sigset_t signals = handled_signals();
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void serve(const CommandLine& command_line) {
  const Settings settings = load_settings(command_line);
  {
    Listener listener(socket_to_listen(settings.socket));
    Server(command_line, listener, cl::discover(), settings).run();
  }
  if (command_line.lifeline >= 0) rmdir(std::filesystem::path(settings.socket).parent_path().c_str());
}

}  // namespace gb
