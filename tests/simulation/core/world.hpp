// One machine: the real core, and around it simulated programs, kernel, drivers and disk. The programs keep
// their own count of what they were granted and really hold, and the checks go by that, not by the ledger.
//
// world.cpp has the daemon's life and the machine's events, clients.cpp what programs do, steering.cpp what
// people do to them, parking.cpp how they are parked and woken, cluster.cpp what a scheduler does, and
// checks.cpp the promises.
#pragma once

#include <list>

#include "daemon/core/core.hpp"
#include "proto/wire/credit_page.hpp"
#include "tests/simulation/core/hardware.hpp"

namespace gb::sim::whole_core {

constexpr DeviceIndex most_devices = 2;
constexpr std::size_t most_programs = 10;
constexpr std::uint32_t user_count = 3;  // their uids count from 1, and all are in group 1
using PerDevice = std::array<Bytes, most_devices>;

struct Page {
  CreditPage words{};
  bool is_mapped = true;
};

struct RunningJob {
  JobId id = 0;
  JobToken token;
  std::shared_ptr<RunningJob> parent;
  JobTerms terms;
  std::optional<Wanted> reserve;
  PerDevice reserved{};
};

struct Program;
using ProgramRef = std::shared_ptr<Program>;

struct Program {
  enum class State : std::uint8_t { running, has_called_exec, dead };
  struct Allocation {
    DeviceIndex device;
    Bytes bytes;
    bool is_managed;
  };
  struct Handle {
    Receipt receipt;
    bool is_reservation = false;
    Bytes reserved = 0;          // until it is released
    std::uint64_t contents = 0;  // of its buffer, as last seen
    BlockRef attached;
  };

  Greeting greeting;
  State state = State::running;
  std::optional<Millis> stopped_at;
  std::vector<ProcessWatch*> watches;
  std::shared_ptr<RunningJob> job;  // the one that it is in, or has opened
  std::shared_ptr<RunningJob> opened;
  std::shared_ptr<RunningJob> queued;  // it has asked for this one, and heard no answer
  bool was_told_to_stop = false;
  std::string cgroup;  // empty for a program that no scheduler has started

  std::shared_ptr<Link> link;  // null while it has no connection
  SessionRef session;          // null until it has found the present daemon
  std::shared_ptr<Page> page;
  bool is_recorded = false;  // the journal is known to have its session
  bool must_ring = false;
  DeviceSet asked_to_trim;  // over its present connection
  std::size_t unanswered = 0;
  std::vector<Allocation> allocations;
  PerDevice live{};
  std::map<std::uint64_t, Handle> handles;

  bool can_park = false;
  ParkStep step = ParkStep::running;
  std::optional<ParkOrder> order;  // that it has yet to carry out
  PerDevice on_host{};             // while it is parked; `live` then has what the driver has failed to free

  [[nodiscard]] std::uint32_t pid() const { return greeting.credentials.pid; }
  [[nodiscard]] std::uint32_t uid() const { return greeting.credentials.uid; }
  [[nodiscard]] bool is_holder() const { return !greeting.is_launcher; }
  [[nodiscard]] bool can_act() const { return state == State::running && !stopped_at; }
  // With its connection. It does not stay locked.
  void lose_orders() {
    order.reset();
    if (step == ParkStep::locked) step = ParkStep::running;
  }
  [[nodiscard]] bool can_use_gpu() const { return can_act() && step == ParkStep::running; }
};

class World final : public Host {
 public:
  enum class JournalFate : std::uint8_t { kept, cut, deleted };

  World(Dice& dice, Progress& progress, std::ostream* trace);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() override;

  // The events. Each is false if there is nobody for it to happen to.
  bool start_holder();
  bool start_job();
  bool allocate();
  bool free();
  bool reserve();
  bool make_buffer();
  bool use_buffer();
  bool remove_buffer();
  bool close_handle();
  bool release_job();
  bool ring();
  bool subscribe();
  bool trim();
  bool lose_connection();
  bool stop_or_continue();
  bool end_program();
  bool deliver_event();
  bool run_driver();
  bool pass_time();
  bool poll();
  bool reload();
  bool change_strangers();
  bool read_driver();
  bool lose_or_regain_device();
  bool fill_or_clear_disk();
  bool restart();
  bool report();
  bool ask_for_free_memory();
  bool cancel_job();
  bool limit_job();
  bool drain_or_undrain();
  bool look_at_queue();
  bool obey_order();
  bool idle_or_call();
  bool park_or_wake_by_hand();
  bool open_cluster_job();
  bool end_cluster_job();
  bool start_in_cgroup();

  // Does what the event loop would, and checks what must always hold.
  void end_step();
  // The faults stop, and everybody must finish. False once they all have.
  bool wind_down();
  friend std::ostream& operator<<(std::ostream& out, const World& world);

  std::unique_ptr<ProcessWatch> find_process(std::uint32_t process, std::uint64_t ticks) override;
  // Simulated programs join their jobs by token.
  std::uint32_t parent_of(std::uint32_t /*process*/) override { return 0; }
  std::vector<std::string> cgroups_of(std::uint32_t process) override;
  std::uint64_t cgroup_id(const std::string& directory) override;
  std::unique_ptr<SharedPage> new_page() override;
  std::uint64_t random() override { return dice_->word() | 1U; }
  void log(bool is_warning, const std::string& text) override;
  void wake() override { is_woken_ = true; }

 private:
  class Asker;
  class Socket;
  using Test = std::function<bool(const Program&)>;

  // world.cpp
  void note(std::string_view outcome, const Program* program = nullptr);
  Policy draw_policy();
  void start_daemon(JournalFate fate);
  void end_daemon(bool crashes);
  void read_driver(DeviceIndex device);
  void run_core();
  void follow_lineage(Program& program);
  void forget_unrecorded_members();
  void come_to_rest();
  void kill(const ProgramRef& program, Program::State state);
  DeviceIndex any_device() { return static_cast<DeviceIndex>(dice_->below(devices_.size())); }
  ProgramRef pick(const Test& test);

  // clients.cpp
  ProgramRef start_program(bool is_launcher, ProgramRef sibling = nullptr);
  ProgramRef connected_holder();
  void connect(const ProgramRef& program);
  void resume(Program& program);
  void open_job(const ProgramRef& launcher);
  void reopen_job(const ProgramRef& launcher);
  void hang_up(Program& program);
  void free(Program& program);
  static void ring(Program& program);
  void allocate(const ProgramRef& program, const Wanted& wanted, bool tries_page);
  void ask_more(const ProgramRef& program);
  Wanted draw_wanted();
  void ask(const ProgramRef& program, std::function<void(const Receipt&)> on_grant,
           const std::function<void(const CallerRef&)>& request);

  // parking.cpp
  void take_order(Program& program, const ParkOrder& order);
  void report_step(Program& program, const std::string& failure = "");
  void come_back_to_parking(Program& program, bool has_lost_daemon);
  static void restore(Program& program);
  void wake_everybody();
  [[nodiscard]] bool is_waking(const RunningJob& job) const;
  [[nodiscard]] Bytes reserved_by(const RunningJob& job, DeviceIndex device) const;

  // cluster.cpp
  std::string any_cgroup();
  ProgramRef start_for_scheduler(bool is_launcher, std::string cgroup);
  void check_allotment(const Program& program, DeviceIndex device) const;
  void check_cluster_jobs(bool may_be_lost);

  // checks.cpp
  [[nodiscard]] Bytes in_use(DeviceIndex device, const Test& counts = nullptr) const;
  [[nodiscard]] Bytes promised(DeviceIndex device, bool counts_waking = true) const;
  void check_growth(const Program& program, DeviceIndex device, Bytes unmade_bytes,
                    bool is_reservation) const;
  void check_limits(const Program& program, DeviceIndex device) const;
  void check_no_credit_on(DeviceIndex device, const char* invariant) const;
  void check_kept_buffers(bool may_be_lost);
  void check_accounts();
  void check_finished(const FinishedJob& job);
  void check_nothing_is_left() const;
  void broken(const char* invariant) const;
  void check(bool holds, const char* invariant) const {
    if (!holds) broken(invariant);
  }

  Dice* dice_;
  Progress* progress_;
  std::ostream* trace_;
  Millis now_ = 1;
  Disk disk_{*dice_, *progress_};
  Disk drains_disk_{*dice_, *progress_};
  DeviceSet drained_;
  std::deque<FakeDevice> devices_;
  Store store_;
  Policy policy_;
  std::unique_ptr<Core> core_;
  bool is_woken_ = false;
  Millis core_due_ = forever;
  Millis grace_ends_ = 0;
  bool is_ending_ = false;      // the daemon is, and nobody hears from it
  bool loses_replies_ = false;  // it is about to crash
  bool has_faults_ = true;
  bool favours_parking_ = false;  // every holder can be parked, and many jobs are of low priority
  bool wants_reading_ = false;
  std::set<JobId> parked_by_hand_;
  bool is_reclaiming_ = false;  // programs are telling a new daemon what its journal lost

  std::vector<ProgramRef> programs_;
  std::uint32_t next_pid_ = 100;
  std::shared_ptr<Page> last_page_;
  std::list<std::function<void()>> events_;  // on their way from the kernel to the daemon
  std::list<Pin> transfers_;
  std::size_t waiters_left_ = SIZE_MAX;           // as the episode winds down
  std::map<std::string, std::uint64_t> cgroups_;  // those that exist, with their ids
  std::map<std::string, std::vector<Allotment>>
      cluster_jobs_;  // that the scheduler knows to be open, by cgroup
  std::set<JobId> job_ids_;
  bool has_lost_ids_ = false;
  std::map<JobToken, std::shared_ptr<RunningJob>> jobs_;                 // all that were ever opened
  std::map<std::pair<std::uint32_t, std::string>, std::uint64_t> kept_;  // contents, by owner and name
  // The core turns what a Caller throws into a reply, so a broken promise is kept for the end of the step.
  mutable const char* broken_ = nullptr;
};

// Of a program that the kernel has.
std::unique_ptr<ProcessWatch> watch(const ProgramRef& program);

}  // namespace gb::sim::whole_core
