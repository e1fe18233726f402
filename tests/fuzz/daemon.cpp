#include "tests/fuzz/daemon.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <filesystem>

#include "daemon/server/recovery.hpp"
#include "tests/fuzz/targets.hpp"

namespace gb::fuzz {
namespace {

const std::string& journal_path() {
  static const std::string path =
      std::filesystem::temp_directory_path() / ("gpubudget-fuzz-" + std::to_string(getpid()) + ".journal");
  return path;
}

Task<> drain_workers(Service& service) {
  for (auto& [index, device] : service.devices) co_await device.drain();
}

}  // namespace

std::vector<DeviceInfo> two_devices() {
  return {{.index = 0,
           .name = "cpu",
           .type = DeviceType::cpu,
           .global_bytes = device_bytes,
           .max_alloc_bytes = device_bytes},
          {.index = 1, .name = "gpu", .global_bytes = device_bytes, .max_alloc_bytes = device_bytes / 2}};
}

Policy generous_policy() {
  Policy policy;
  policy.settings.bounds.fill(32);
  for (const DeviceInfo& device : two_devices())
    policy.devices[device.index] = {.budget = device_bytes, .usable = device_bytes, .spill = device_bytes};
  return policy;
}

Daemon::Daemon(const Policy& policy, journal::Records records)
    : service(io, supervisor, {.ids = {nullptr, nullptr}}, two_devices(), policy) {
  spdlog::set_level(spdlog::level::off);
  finish(recover(service, std::move(records)));
  service.journal.open(journal_path());
  require(service.journal.try_commit(), "the journal can be written");
}

void Daemon::finish(Task<> task) {
  bool is_done = false;
  spawn(io, std::move(task), [&](const std::exception_ptr& error) {
    is_done = true;
    if (error) std::rethrow_exception(error);
  });
  io.restart();
  while (!is_done) io.run_one();
}

void Daemon::poll() {
  io.restart();
  io.poll();
}

void Daemon::catch_up() {
  finish(drain_workers(service));
  poll();
}

journal::Records Daemon::stop() {
  service.hand_over();
  io.restart();
  io.run();
  const Books& books = service.ledger.books();
  for (const DeviceIndex device : books.devices()) {
    const Account& all = books.machine().accounts[device];
    require(all.used == 0 && all.charged == books.card(device).guaranteed, "the books end empty");
  }
  require(service.ledger.queues().waiters().empty(), "nobody is left waiting");
  journal::Records left = Journal::read(journal_path());
  std::filesystem::remove(journal_path());
  return left;
}

}  // namespace gb::fuzz
