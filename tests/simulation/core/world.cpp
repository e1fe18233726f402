#include "tests/simulation/core/world.hpp"

#include <ostream>

#include "daemon/monitor/credit_page_view.hpp"

namespace gb::sim::whole_core {
namespace {

constexpr std::uint32_t stranger_pid = 9;

class FakeWatch final : public ProcessWatch {
 public:
  explicit FakeWatch(ProgramRef program) : program_(std::move(program)) {
    reports_death = true;
    start_ticks = program_->pid();  // pids are given in order, and never twice
    program_->watches.push_back(this);
  }
  FakeWatch(const FakeWatch&) = delete;
  FakeWatch& operator=(const FakeWatch&) = delete;
  ~FakeWatch() override { std::erase(program_->watches, this); }

  [[nodiscard]] bool has_ended() const override { return program_->state == Program::State::dead; }
  [[nodiscard]] bool is_exiting() const override { return has_ended(); }
  [[nodiscard]] bool is_stopped() const override { return program_->stopped_at.has_value(); }
  [[nodiscard]] std::optional<Millis> processor_time() const override { return 0; }

 private:
  ProgramRef program_;
};

class FakePage final : public CreditPageView {
 public:
  explicit FakePage(std::shared_ptr<Page>& lent_to) : lent_to_(&lent_to) { page = &memory_->words; }

  Fd lend() override {
    is_lent = true;
    *lent_to_ = memory_;
    return {};
  }
  [[nodiscard]] bool was_unmapped() const override { return is_lent && !memory_->is_mapped; }

 private:
  std::shared_ptr<Page> memory_ = std::make_shared<Page>();
  std::shared_ptr<Page>* lent_to_;
};

}  // namespace

std::unique_ptr<ProcessWatch> watch(const ProgramRef& program) {
  return std::make_unique<FakeWatch>(program);
}

World::World(Dice& dice, Progress& progress, std::ostream* trace)
    : dice_(&dice), progress_(&progress), trace_(trace) {
  boot_id = "boot";
  pid = 1;
  store_.exists = !dice.one_in(4);
  favours_parking_ = dice.one_in(4);
  for (DeviceIndex count = dice.one_in(2) ? 1 : most_devices, index = 0; index < count; ++index)
    devices_.emplace_back(index, dice.from(100, 140) * mib, store_, progress);
  policy_ = draw_policy();
  start_daemon(JournalFate::kept);
}

World::~World() {  // NOLINT(bugprone-exception-escape): only for lack of memory
  end_daemon(true);
  for (const ProgramRef& program : programs_) program->handles.clear();
}

std::unique_ptr<ProcessWatch> World::find_process(std::uint32_t process, std::uint64_t /*ticks*/) {
  const auto found = std::ranges::find(programs_, process, &Program::pid);
  return found != programs_.end() ? watch(*found) : nullptr;
}

std::unique_ptr<SharedPage> World::new_page() {
  return std::make_unique<FakePage>(last_page_);
}

void World::log(bool /*is_warning*/, const std::string& text) {
  for (const auto& [why, outcome] : {std::pair("why=idle", "parked as idle"),
                                     {"why=priority", "parked for a higher priority"},
                                     {"why=deadlock", "parked in a deadlock"}}) {
    if (text.find(why) != std::string::npos) note(outcome);
  }
  if (trace_ != nullptr) *trace_ << "log: " << text << '\n';
}

void World::note(std::string_view outcome, const Program* program) {
  ++progress_->outcomes[outcome];
  if (trace_ != nullptr)
    *trace_ << "-> " << outcome << ' ' << (program != nullptr ? program->pid() : 0) << '\n';
}

ProgramRef World::pick(const Test& test) {
  ProgramRef chosen;
  std::uint64_t count = 0;
  for (const ProgramRef& program : programs_) {
    if (test(*program) && dice_->one_in(++count)) chosen = program;
  }
  return chosen;
}

// As valid as a configuration file must be: the guarantees fit in the budget, and each in its user's limit.
Policy World::draw_policy() {
  const auto maybe = [&](std::uint64_t one_in, Bytes least, Bytes most) {
    return dice_->one_in(one_in) ? std::optional(Size{dice_->from(least, most) * mib}) : std::nullopt;
  };
  Policy policy;
  policy.settings.bounds.at(static_cast<std::size_t>(Resource::waiters)) = dice_->from(2, 12);
  policy.settings.every_job.limit = maybe(8, 30, 80);
  policy.settings.is_fair = !dice_->one_in(4);
  policy.settings.ageing = dice_->one_in(3) ? forever : dice_->below(2000);
  policy.park_bytes = !favours_parking_ && dice_->one_in(2) ? 0 : dice_->from(30, 300) * mib;
  policy.settings.park_idle = 1000;
  if (dice_->one_in(10)) policy.settings.every_job.time = dice_->from(1, 20'000);
  for (const FakeDevice& device : devices_) {
    policy.devices[device.info.index] = {.budget = dice_->from(60, 100) * mib,
                                         .usable = device.info.global_bytes,
                                         .spill = dice_->one_in(4) ? 0 : dice_->from(10, 200) * mib};
  }
  for (std::uint32_t uid = 1; uid <= user_count; ++uid) {
    if (dice_->one_in(2))
      policy.users[uid] = {.limit = maybe(3, 20, 80),
                           .guarantee = maybe(2, 1, 20),
                           .max_reserve = maybe(4, 20, 60),
                           .total_limit = maybe(4, 20, 120),
                           .share = dice_->from(1, 3)};
  }
  if (dice_->one_in(5)) policy.groups[1].limit = maybe(1, 40, 90);
  if (dice_->one_in(6)) policy.groups[1].member_limit = maybe(1, 30, 80);
  return policy;
}

// In the order of daemon/service.cpp.
void World::start_daemon(JournalFate fate) {
  DeviceTable table;
  for (FakeDevice& device : devices_) {
    device.keeps_store = false;
    device.fault.reset();
    table[device.info.index] = &device;
  }
  start_ticks = next_pid_ - 1;
  core_ = std::make_unique<Core>(*this, table, policy_);
  if (dice_->one_in(4)) core_->ledger.tree().capacity(0).context_bytes = 2 * mib;
  if (dice_->one_in(2)) read_driver(any_device());
  const journal::Contents recorded =
      disk_.contents.empty() ? journal::Contents() : journal::replay(disk_.contents);
  store_.unclaimed = store_.blocks;
  core_->on_finished = std::bind_front(&World::check_finished, this);
  core_->parking.wants_reading = [this] { wants_reading_ = true; };
  core_->drains.restore(
      drains_disk_.contents.empty() ? journal::Contents() : journal::replay(drains_disk_.contents),
      &drains_disk_);
  core_->recovery.replay(recorded, now_);
  for (const auto& [name, block] : std::exchange(store_.unclaimed, {})) store_.blocks.erase(name);
  grace_ends_ = recorded.is_cut_short ? now_ + Recovery::grace_period : 0;
  check_kept_buffers(fate != JournalFate::kept);
  check_cluster_jobs(fate != JournalFate::kept);
  core_->journal.write_to(&disk_, dice_->one_in(2) ? 0 : dice_->below(8 * kib));
  for (const FakeDevice& device : devices_) read_driver(device.info.index);
  run_core();
}

void World::end_daemon(bool crashes) {
  is_ending_ = true;
  for (const ProgramRef& program : programs_)
    program->is_recorded =
        program->is_recorded || (program->session && !disk_.is_behind && !core_->journal.fault());
  if (crashes) core_->journal.write_to(nullptr);
  for (const ProgramRef& program : programs_) {
    if (!crashes || !program->page) continue;
    // A crash leaves the page as it is, whatever tearing the core down does to it.
    const std::shared_ptr<Page> old = std::exchange(program->page, std::make_shared<Page>());
    program->page->words.park_obstacle = old->words.park_obstacle.load();
    for (DeviceIndex device = 0; device < most_devices; ++device) {
      program->page->words.lines.at(device).deposit(old->words.lines.at(device).unspent());
      program->page->words.lines.at(device).add_managed(old->words.lines.at(device).managed());
    }
  }
  for (FakeDevice& device : devices_) device.keeps_store = true;
  core_->stop();
  transfers_.clear();
  events_.clear();
  do {
    core_->run(now_);
  } while (std::ranges::any_of(devices_, [](FakeDevice& device) { return device.take_turn(true); }));
  for (const ProgramRef& program : programs_) {
    program->link = nullptr;
    program->session = nullptr;
    program->must_ring = false;
    program->lose_orders();
    if (program->step == ParkStep::parked && program->on_host == PerDevice{})
      program->on_host = std::exchange(program->live, {});
  }
  core_.reset();
  is_ending_ = false;
}

bool World::restart() {
  const bool crashes = !dice_->one_in(3);
  // The last thing that it does may be a grant that nobody hears of.
  if (crashes && dice_->one_in(2)) {
    loses_replies_ = true;
    const std::array<bool (World::*)(), 4> last_acts{&World::allocate, &World::reserve, &World::start_job,
                                                     &World::run_driver};
    (this->*last_acts.at(dice_->below(last_acts.size())))();
    loses_replies_ = false;
  }
  end_daemon(crashes);
  JournalFate fate = dice_->one_in(10) ? JournalFate::deleted : JournalFate::kept;
  if (dice_->one_in(4)) fate = JournalFate::cut;
  if (fate == JournalFate::cut) {
    const std::string rest = disk_.contents.substr(0, dice_->below(disk_.contents.size()));
    const journal::Contents left = journal::replay(rest);
    // A cut between two batches looks like a shorter history, and nothing is promised then.
    if (rest.empty() || !left.is_cut_short) fate = JournalFate::kept;
    if (fate == JournalFate::cut) disk_.contents = rest;
    // Ids are safe as long as the cut leaves some true record of how far they had come.
    if (left.records.size() < 2 || has_lost_ids_) job_ids_.clear();
    has_lost_ids_ = has_lost_ids_ || left.records.size() < 2;
  }
  if (fate == JournalFate::deleted) {
    disk_.contents.clear();
    has_lost_ids_ = true;
    job_ids_.clear();
  }
  if (dice_->one_in(3)) policy_ = draw_policy();
  note(std::array{"restarted", "journal cut", "journal deleted"}.at(static_cast<std::size_t>(fate)));
  if (fate == JournalFate::kept) {
    start_daemon(fate);
    return true;
  }

  // Only credit, reservations and jobs can be claimed again, and only by those who are there to do it.
  disk_.is_full = false;
  is_reclaiming_ = true;
  for (const ProgramRef& program : programs_) {
    program->stopped_at.reset();
    program->is_recorded = false;
    if (fate == JournalFate::deleted) program->queued = nullptr;  // nothing would hold it back for the claims
    for (auto& [number, handle] : program->handles) handle.attached.reset();
  }
  for (const auto& [token, job] : jobs_) job->reserved = {};
  start_daemon(fate);
  for (const auto& [token, job] : jobs_) {
    // The cut may have taken a change of its limit with it.
    if (const JobRef known = core_->jobs.find(token); known && !known->is_placeholder)
      job->terms.limit = known->terms.limit;
  }
  while (const ProgramRef program =
             pick([](const Program& each) { return each.can_act() && !each.session; })) {
    connect(program);
    if (fate == JournalFate::cut && dice_->one_in(2)) ask_more(program);
  }
  is_reclaiming_ = false;
  for (const ProgramRef& program : programs_) follow_lineage(*program);
  return true;
}

void World::run_core() {
  core_due_ = core_->run(now_);
  is_woken_ = false;
}

// Which job a program is in after the journal has lost it depends on the order in which they all came back.
void World::follow_lineage(Program& program) {
  if (!program.session) return;
  std::shared_ptr<RunningJob>* place = &program.job;
  for (const Job* job = program.session->process->job.get(); job != nullptr; job = job->parent.get()) {
    if (!jobs_.contains(job->token)) continue;
    *place = jobs_.at(job->token);
    place = &(*place)->parent;
  }
  *place = nullptr;
}

// A program that joined a job while the disk was full does not keep that job alive through a restart.
void World::forget_unrecorded_members() {
  for (const ProgramRef& program : programs_) {
    if (program->session || core_->sessions.all().contains(program->greeting.session)) continue;
    check(program->state != Program::State::running || !program->is_recorded,
          "a session outlives the daemon");
    for (RunningJob* job = program->job.get(); job != nullptr; job = job->parent.get()) {
      if (core_->jobs.find(job->token)) continue;
      job->reserved = {};
      job->parent = nullptr;
    }
  }
}

void World::end_step() {
  core_->set_time(now_);
  if (is_woken_ || now_ >= core_due_) run_core();
  forget_unrecorded_members();
  check_accounts();
  if (broken_ != nullptr) throw std::logic_error(broken_);
}

bool World::pass_time() {
  now_ += dice_->one_in(4) ? dice_->below(2000) : dice_->below(20);
  return true;
}

bool World::poll() {
  core_->poll(now_);
  core_->journal.try_commit();
  run_core();
  if (std::ranges::any_of(core_->admission.requests(), [](const auto& request) {
        return request.second.state == Request::State::stopped;
      }))
    note("waiter set aside");
  return true;
}

bool World::deliver_event() {
  if (events_.empty()) return false;
  const auto chosen = std::next(events_.begin(), static_cast<std::ptrdiff_t>(dice_->below(events_.size())));
  const std::function<void()> event = std::move(*chosen);
  events_.erase(chosen);
  event();
  return true;
}

bool World::run_driver() {
  if (transfers_.empty() || !dice_->one_in(3))
    return devices_[any_device()].take_turn(has_faults_ && dice_->one_in(30));
  transfers_.pop_front();
  return true;
}

bool World::reload() {
  const AccountTree& tree = core_->ledger.tree();
  const std::vector<Account> before = tree.machine().accounts;
  policy_ = draw_policy();
  core_->reload(policy_);
  for (const DeviceIndex device : tree.devices()) {
    if (core_->users.is_owing_on(device)) note("guarantee owed");
    const Bytes room = saturating_sub(tree.capacity(device).usable, tree.capacity(device).unmanaged);
    check(tree.machine().accounts[device].charged <= std::max(before[device].charged, room),
          "a reload guarantees nobody memory that a stranger has");
  }
  return true;
}

bool World::change_strangers() {
  const DeviceIndex device = any_device();
  devices_[device].stranger_bytes = dice_->one_in(2) ? 0 : dice_->below(100) * mib;
  if (dice_->one_in(2)) read_driver(device);
  return true;
}

bool World::read_driver() {
  read_driver(any_device());
  return true;
}

// Like NVIDIA's, the driver puts managed memory down to no process.
void World::read_driver(DeviceIndex device) {
  FakeDevice& card = devices_[device];
  Reading reading{.total = card.stranger_bytes + card.buffer_bytes,
                  .processes = {{pid, card.buffer_bytes}, {stranger_pid, card.stranger_bytes}},
                  .owners = {{stranger_pid, {"stranger"}}}};
  Bytes not_freed = 0;
  for (const ProgramRef& program : programs_) {
    if (program->live.at(device) == 0) continue;
    if (program->step == ParkStep::parked) not_freed += program->live.at(device);
    reading.total += program->live.at(device);
    for (const Program::Allocation& allocation : program->allocations) {
      if (allocation.device == device && !allocation.is_managed)
        reading.processes[program->pid()] += allocation.bytes;
    }
  }
  const bool knows_everybody = !pick([](const Program& program) { return !program.session; });
  card.stranger_bytes_read = card.stranger_bytes;
  core_->unmanaged.begin_reading(device);
  core_->unmanaged.end_reading(device, std::move(reading), card.buffer_bytes);
  const Bytes unmanaged = core_->ledger.tree().capacity(device).unmanaged;
  check(unmanaged >= card.stranger_bytes, "a stranger's memory is counted");
  check(!knows_everybody || unmanaged <= card.stranger_bytes + not_freed,
        "a holder's memory is counted once");
  if (core_->ledger.tree().is_overcommitted(device)) note("overcommitted");
}

bool World::lose_or_regain_device() {
  const FakeDevice& device = devices_[any_device()];
  if (!device.fault && !dice_->one_in(3)) return false;
  core_->set_fault(device.info.index, device.fault ? std::nullopt : std::optional<std::string>("lost"));
  return true;
}

bool World::fill_or_clear_disk() {
  disk_.is_full = !disk_.is_full && dice_->one_in(3);
  return true;
}

bool World::stop_or_continue() {
  const ProgramRef program =
      pick([&](const Program& each) { return each.stopped_at || each.unanswered != 0; });
  if (program) program->stopped_at = program->stopped_at ? std::nullopt : std::optional(now_);
  return program != nullptr;
}

// The driver has its memory back at once. The daemon learns of the closed socket and of the death in any
// order.
void World::kill(const ProgramRef& program, Program::State state) {
  program->state = state;
  program->stopped_at.reset();
  program->allocations.clear();
  program->live = program->on_host = {};
  program->step = ParkStep::running;
  program->handles.clear();
  program->job = program->opened = program->queued = nullptr;
  program->must_ring = false;
  if (program->page) program->page->is_mapped = false;
  hang_up(*program);
  program->session = nullptr;
  if (state != Program::State::dead) return;
  std::erase(programs_, program);
  events_.emplace_back([program] {
    while (!program->watches.empty()) std::function<void()>(program->watches.front()->on_death)();
  });
}

bool World::end_program() {
  const ProgramRef program = pick([](const Program&) { return true; });
  if (!program) return false;
  if (program->link && program->can_act() && dice_->one_in(4)) {
    const SessionRef session = program->session;
    const std::shared_ptr<Link> link = program->link;
    kill(program, Program::State::dead);
    core_->sessions.end(session, link.get());  // it said goodbye
  } else {
    kill(program,
         program->is_holder() && dice_->one_in(8) ? Program::State::has_called_exec : Program::State::dead);
  }
  return true;
}

// Lets everything that is under way finish.
void World::come_to_rest() {
  transfers_.clear();
  for (bool is_busy = true; is_busy;) {
    run_core();
    is_busy = deliver_event() || ring() || trim() || obey_order() || !std::exchange(transfers_, {}).empty() ||
              std::ranges::any_of(devices_, [](FakeDevice& device) { return device.take_turn(false); });
  }
}

bool World::report() {
  while (const ProgramRef program = pick([](const Program& each) { return each.can_act() && !each.session; }))
    connect(program);
  come_to_rest();
  core_->refresh(core_->ledger.tree().devices(), now_);
  come_to_rest();
  // What a plan has freed so far stays charged until its last victim has gone.
  if (core_->arbiter.is_busy_on(core_->ledger.tree().devices())) return true;
  if (pick([](const Program& program) { return !program.session; })) return true;
  note("figures exact");
  for (const FakeDevice& device : devices_) {
    // A lost buffer is charged as long as its attachment's handle is open.
    const bool has_lost = std::ranges::any_of(core_->store.buffers(), [](const auto& buffer) {
      return buffer.second->is_lost && buffer.second->pins != 0;
    });
    const Bytes used = core_->ledger.tree().machine().accounts[device.info.index].used;
    // One that is on its way out or back is charged for more than it has.
    const bool has_swapping =
        pick([](const Program& program) {
          return program.step == ParkStep::parked && !program.session->credit->is_parked();
        }) != nullptr;
    check(has_lost || has_swapping || used == in_use(device.info.index) + device.buffer_bytes,
          "a report shows exactly what is in use");
  }
  return true;
}

bool World::wind_down() {
  const auto is_done = [](const Program& program) {
    return program.unanswered == 0 && program.step == ParkStep::running;
  };
  if (std::exchange(has_faults_, false)) {
    disk_.is_full = false;
    now_ += Recovery::grace_period;
    for (const ProgramRef& program : programs_) program->stopped_at.reset();
    for (FakeDevice& device : devices_) {
      core_->set_fault(device.info.index, std::nullopt);
      device.stranger_bytes = 0;
    }
    core_->drains.set(std::exchange(drained_, {}), std::nullopt);
    cgroups_.clear();
    core_->cluster_jobs.reap();
    poll();
  }
  while (const ProgramRef away = pick([](const Program& each) {
           return (each.queued || each.step != ParkStep::running) && !each.link;
         }))
    connect(away);
  come_to_rest();
  if (const ProgramRef done = pick(is_done)) {
    kill(done, Program::State::dead);
    return true;
  }
  if (!core_->store.buffers().empty() && remove_buffer()) return true;
  if (programs_.empty()) {
    check_nothing_is_left();
    return false;
  }
  // A waiter that keeps somebody else's buffer alive can wait for its own sake, and the ledger cannot see
  // that.
  for (const ProgramRef& program : programs_) {
    std::erase_if(program->handles, [&](const auto& handle) {
      return !handle.second.is_reservation && program->session->claims.erase(handle.first) != 0;
    });
  }
  come_to_rest();
  // Only waiters are left, and none gives up. The driver's next figures are all that they may still need.
  const auto count = [&] {
    std::size_t unanswered = 0;
    for (const ProgramRef& program : programs_) unanswered += program->unanswered;
    return unanswered;
  };
  // Parking one job for another takes some rounds.
  for (int rounds = 0; rounds < 8 && !pick(is_done); ++rounds) {
    wake_everybody();
    for (const FakeDevice& device : devices_) read_driver(device.info.index);
    poll();
    come_to_rest();
  }
  check(count() < std::exchange(waiters_left_, count()) || pick(is_done),
        "every waiter finishes, and every parked job wakes, once the faults stop");
  return true;
}

std::ostream& operator<<(std::ostream& out, const World& world) {
  out << "time " << world.now_ << (world.disk_.is_full ? ", disk full" : "") << '\n';
  for (const FakeDevice& device : world.devices_) {
    const DeviceIndex index = device.info.index;
    out << "device " << index << (device.fault ? " (lost)" : "") << ", in MiB: memory "
        << device.info.global_bytes / mib << ", budget " << world.policy_.devices.at(index).budget / mib
        << ", strangers " << device.stranger_bytes / mib << ", buffers " << device.buffer_bytes / mib
        << ", allocated " << world.in_use(index) / mib << '\n';
    for (const Party* party : world.core_->ledger.tree().parties()) {
      const Account& account = party->accounts[index];
      if (account.weight() == 0) continue;
      out << "  "
          << std::array{"process", "job", "user", "group", "machine"}.at(
                 static_cast<std::size_t>(party->scope))
          << ' ' << party->id << " in " << (party->parent ? party->parent->id : 0) << ": charged "
          << account.charged / mib << ", floor " << account.floor / mib << '\n';
    }
  }
  for (const ProgramRef& program : world.programs_) {
    out << (program->is_holder() ? "holder " : "launcher ") << program->pid() << " of user " << program->uid()
        << ": allocated " << program->live[0] / mib << " and " << program->live[1] / mib << ", handles "
        << program->handles.size() << ", unanswered " << program->unanswered
        << (program->stopped_at ? ", stopped" : "") << (program->session ? "" : ", no session")
        << (program->must_ring ? ", must ring" : "")
        << std::array{"", ", locked", ", parked"}.at(static_cast<std::size_t>(program->step));
    for (const RunningJob* job = program->job.get(); job != nullptr; job = job->parent.get())
      out << ", in job " << job->token.substr(0, job->token.find('-')) << " (" << job->reserved[0] / mib
          << " and " << job->reserved[1] / mib << " reserved)";
    out << '\n';
  }
  const Ledger& ledger = world.core_->ledger;
  for (const Ticket ticket : ledger.queues().order_of_service()) {
    const Party& party = *ledger.queues().waiters().at(ticket).demand.party;
    out << "job " << party.job().id << " waits: " << describe(ledger.why_waiting(ticket)) << '\n';
  }
  for (const JobRef& job : world.core_->jobs.all()) {
    const Parking& parking = world.core_->parking;
    if (parking.is_involved(*job))
      out << "job " << job->id << " is " << name_of(parking.state_of(*job)) << ' '
          << parking.why_not_awake(*job) << '\n';
  }
  return out;
}

}  // namespace gb::sim::whole_core
