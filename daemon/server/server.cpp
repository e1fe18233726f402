#include "daemon/server/server.hpp"

#include <spdlog/spdlog.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>

#include "daemon/metrics/page.hpp"
#include "daemon/metrics/server.hpp"
#include "daemon/server/health.hpp"
#include "daemon/server/listener.hpp"
#include "daemon/server/reception.hpp"
#include "daemon/server/recovery.hpp"
#include "daemon/server/snapshot.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

constexpr Millis rest_interval = 4000;
constexpr unsigned rounds_between_exec_checks = 5;  // unless somebody waits; each is a system call per holder
constexpr unsigned max_stopping_seconds = 20;

sigset_t handled_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  return signals;
}

int open_signals() {
  const sigset_t handled = handled_signals();
  const int descriptor = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
  if (descriptor < 0) throw_errno("cannot listen for signals");
  return descriptor;
}

// A daemon for one command has nobody to leave a journal to.
std::string journal_path(const CommandLine& command_line, const Settings& settings,
                         const Listener& listener) {
  if (command_line.lifeline >= 0) return "";
  const std::filesystem::path beside = listener.path() + ".journal";
  return settings.state_dir.empty() ? beside : settings.state_dir / beside.filename();
}

class Server {
 public:
  Server(const CommandLine& command_line, Supervisor& supervisor, Listener& listener,
         const cl::Discovery& discovery, const Settings& settings)
      : command_line_(&command_line),
        listener_(&listener),
        managed_(choose_devices(settings, discovery.devices)),
        service_(io_, supervisor, discovery, managed_, make_policy(settings, managed_)) {}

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
    Descriptor signals(io_, open_signals());
    const std::string journal = journal_path(*command_line_, service_.policy.settings, *listener_);
    if (!journal.empty() && !service_.policy.settings.state_dir.empty())
      journal_lock_.emplace(journal, "--state-dir");
    journal::Records records = Journal::read(journal);
    co_await open_devices(service_);
    examine_devices(service_);
    co_await recover(service_, std::move(records));
    service_.journal.open(journal);
    look_after_journal();
    announce();
    if (const auto& address = service_.policy.settings.metrics) metrics_.listen(*address);
    reception_.open(listener_->listen());
    spdlog::info("listening on {}", printable(listener_->path()));
    Supervisor::notify("READY=1\nSTATUS=Listening on " + printable(listener_->path()));
    spawn(io_, make_rounds());
    spawn(io_, reassure_watchdog());
    if (command_line_->lifeline >= 0) spawn(io_, follow_lifeline());
    co_await obey(signals);
  }

  Task<> reassure_watchdog() {
    Wait wait(io_, forever);
    wait.join(stopping_);
    while (!stopped_) {
      Supervisor::notify("WATCHDOG=1");
      co_await wait.sleep(service_.supervisor->watchdog_interval());
    }
  }

  void look_after_journal() {
    const bool is_well = service_.journal.try_commit();
    if (std::exchange(journal_was_well_, is_well) == is_well) return;
    if (is_well) return spdlog::info("the journal can be written again");
    spdlog::error("{}; nothing is granted until it can be", service_.journal.fault().value_or(""));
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

  Task<> obey(Descriptor& signals) {
    while (true) {
      signalfd_siginfo signal{};
      if (read(signals.native_handle(), &signal, sizeof signal) != sizeof signal) {
        co_await until_readable(signals);
      } else if (signal.ssi_signo == SIGHUP) {
        Supervisor::notify("RELOADING=1");
        co_await reload();
        Supervisor::notify("READY=1");
      } else {
        spdlog::info("stopping");
        Supervisor::notify("STOPPING=1");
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
    for (unsigned round = 1; !stopped_; ++round) {
      if (is_deserted()) {
        Wait rest(io_, service_.survey.has_meters() ? rest_interval : forever);
        rest.join(reception_.arrivals());
        rest.join(stopping_);
        co_await rest.sleep();
      }
      co_await wait.sleep(Survey::interval);
      const bool has_waiters = !service_.ledger.queues().waiters().empty();
      if (has_waiters || round % rounds_between_exec_checks == 0) service_.holders.look_for_execs();
      if (has_waiters) {
        service_.creditors.sweep(service_.ledger.books().devices());
        spawn(io_, service_.residency.relieve_waiters(),
              [](const std::exception_ptr&) {});  // the next round tries again
      }
      reception_.fail_calls_on(examine_devices(service_));
      look_after_journal();
      service_.survey.start_refreshing();
    }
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
    lifeline_.close();
    metrics_.stop();
    stopping_.cancel_all();
    reception_.close();
    service_.hand_over();
    if (has_faults() && !failure_) _exit(0);  // the wait for that driver might never end
  }

  [[nodiscard]] bool is_deserted() const {
    return reception_.is_empty() && service_.holders.sessions().empty() && journal_was_well_ && !has_faults();
  }

  [[nodiscard]] bool has_faults() const {
    return std::ranges::any_of(service_.devices,
                               [](const auto& device) { return device.second.fault().has_value(); });
  }

  const CommandLine* command_line_;
  Listener* listener_;
  std::optional<PathLock> journal_lock_;
  std::vector<DeviceInfo> managed_;
  asio::io_context io_{1};
  Service service_;
  Reception reception_{service_};
  MetricsServer metrics_{io_, [this] { return scrape(); }};
  Descriptor lifeline_{io_};
  WaitList stopping_;
  std::exception_ptr failure_;
  bool journal_was_well_ = true;
  bool stopped_ = false;
};

}  // namespace

void block_signals() {
  sigset_t signals = handled_signals();
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void serve(const CommandLine& command_line) {
  const Settings settings = load_settings(command_line);
  {
    Supervisor supervisor;
    Listener listener(settings.socket, supervisor.take_socket());
    Server(command_line, supervisor, listener, cl::discover(), settings).run();
  }
  if (command_line.lifeline >= 0) rmdir(std::filesystem::path(settings.socket).parent_path().c_str());
}

}  // namespace gb
