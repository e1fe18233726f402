// What programs do, with the steps of client/session and of daemon/api between them and the core.
#include "daemon/core/transaction.hpp"
#include "tests/simulation/core/world.hpp"

namespace gb::sim::whole_core {
namespace {

constexpr std::size_t most_holdings = 6;

bool is_active(const Program& program) {
  return program.can_act() && program.is_holder();
}

}  // namespace

class World::Socket final : public Link {
 public:
  Socket(World& world, const ProgramRef& program) : world_(&world), program_(program) {}

  void hang_up() override {
    const ProgramRef program = program_.lock();
    world_->check(world_->is_ending_ || !program || program->link.get() != this,
                  "a living program's session never ends");
  }
  void ask_to_trim(DeviceSet devices, Bytes /*wanted*/) override {
    const ProgramRef program = program_.lock();
    if (!program || program->link.get() != this) return;
    world_->check(program->asked_to_trim.empty(), "a program has one question at a time");
    program->asked_to_trim = devices;
    world_->note("asked to trim", program.get());
  }
  void ask_to_stop(Millis /*grace*/, const std::string& /*cancelled_by*/) override {
    if (const ProgramRef program = program_.lock()) program->was_told_to_stop = true;
  }
  void order_parking(const ParkOrder& order) override {
    const ProgramRef program = program_.lock();
    if (program && program->link.get() == this && !world_->is_ending_) world_->take_order(*program, order);
  }
  std::unique_ptr<ProcessWatch> watch_peer() override { return watch(program_.lock()); }

 private:
  World* world_;
  std::weak_ptr<Program> program_;
};

class World::Asker final : public Caller {
 public:
  Asker(World& world, ProgramRef program, std::function<void(const Receipt&)> on_grant)
      : world_(&world),
        program_(std::move(program)),
        socket_(program_->link),
        on_grant_(std::move(on_grant)) {
    link = socket_.get();
    ++program_->unanswered;
  }
  Asker(const Asker&) = delete;
  Asker& operator=(const Asker&) = delete;
  ~Asker() override { world_->check(is_answered_, "every request is answered"); }

  bool accept(const Receipt& receipt) override {
    answer(has_queued_ ? "granted after waiting" : "granted");
    if (is_gone()) return false;
    const Millis stopped_for =
        saturating_sub(world_->core_->admission.now(), program_->stopped_at.value_or(forever));
    world_->check(!has_queued_ || is_being_made_ || stopped_for <= 10, "a stopped waiter is granted nothing");
    world_->forget_unrecorded_members();  // this may be the room that their job has just left
    if (!world_->loses_replies_) on_grant_(receipt);
    return true;
  }
  void refuse(const Refusal& refusal, Job& /*job*/) override {
    answer(name_of(refusal.reason));
    if (refusal.reason == Reason::no_room && refusal.wanted_bytes != 0 && !has_queued_)
      world_->check_no_credit_on(refusal.device, "unspent credit is no reason to refuse anybody");
  }
  void fail(std::exception_ptr /*error*/) override { answer("failed"); }
  void superseded() override { answer("superseded"); }
  void queued(const QueueReport& report) override {
    has_queued_ = true;
    if (!program_->queued || is_gone()) return;
    JobId& id = program_->queued->id;
    world_->check(id == 0 || id == report.job, "a queued job keeps its id");
    if (!world_->disk_.is_behind) id = report.job;
  }
  void waits_for_driver(DeviceIndex device) override {
    is_being_made_ = true;
    if (!is_gone())
      world_->check_growth(*program_, device, world_->core_->store.buffers().rbegin()->second->size(), false);
  }
  [[nodiscard]] bool is_gone() const override { return world_->is_ending_ || program_->link != socket_; }

 private:
  void answer(std::string_view outcome) {
    world_->check(!std::exchange(is_answered_, true), "no request is answered twice");
    --program_->unanswered;
    if (!is_gone() && !world_->loses_replies_) program_->queued = nullptr;
    world_->note(outcome, program_.get());
    world_->core_->journal.flush();
  }

  World* world_;
  ProgramRef program_;
  std::shared_ptr<Link> socket_;
  std::function<void(const Receipt&)> on_grant_;
  bool has_queued_ = false;
  bool is_being_made_ = false;
  bool is_answered_ = false;
};

void World::ask(const ProgramRef& program, std::function<void(const Receipt&)> on_grant,
                const std::function<void(const CallerRef&)>& request) {
  const auto asker = std::make_shared<Asker>(*this, program, std::move(on_grant));
  try {
    request(asker);
  } catch (const Error&) {
    asker->fail(std::current_exception());
  }
  run_core();
}

Wanted World::draw_wanted() {
  const std::array<Millis, 4> waits{0, 0, dice_->from(1, 3000), forever};
  return {.size = {dice_->from(1, dice_->one_in(4) ? 70 : 20) * mib},
          .devices = dice_->one_in(3) ? DeviceSet() : DeviceSet::only(any_device()),
          .wait = waits.at(dice_->below(waits.size())),
          .wants_progress = dice_->one_in(3),
          .arrived = now_};
}

ProgramRef World::start_program(bool is_launcher, ProgramRef sibling) {
  if (programs_.size() == most_programs) return nullptr;
  const auto program = std::make_shared<Program>();
  if (!sibling && dice_->one_in(is_launcher ? 4 : 2))
    sibling = pick([](const Program& each) { return each.job && each.session; });
  const auto uid = static_cast<std::uint32_t>(sibling ? sibling->uid() : dice_->from(1, user_count));
  program->greeting = {.credentials = {next_pid_++, uid, {1}}, .is_launcher = is_launcher};
  if (sibling) program->greeting.token = (program->job = sibling->job)->token;
  program->can_park = !is_launcher && (favours_parking_ || (policy_.park_bytes != 0 && dice_->one_in(2)));
  programs_.push_back(program);
  connect(program);
  return program;
}

void World::connect(const ProgramRef& program) {
  if (program->link) return;
  const bool is_new = program->greeting.session == 0;
  const bool has_lost_daemon = !is_new && !program->session;
  const bool is_unknown = !is_new && !core_->sessions.all().contains(program->greeting.session);
  // Its job may have ended earlier in this very step, and is about to be made anew with nothing reserved.
  if (is_unknown && !is_reclaiming_) forget_unrecorded_members();
  program->asked_to_trim = {};
  program->link = std::make_shared<Socket>(*this, program);
  const SessionRef session = core_->sessions.greet(*program->link, program->greeting);
  check(!program->session || program->session == session, "a session outlives its connections");
  program->session = session;
  program->greeting.session = session->id;
  if (is_new && session->credit) {
    session->credit->page().lend();
    program->page = last_page_;
  }
  if (is_new) session->state = Session::State::current;
  if (session->must_resume()) resume(*program);
  if (has_lost_daemon && program->opened) reopen_job(program);
  if (has_lost_daemon && program->queued) {
    if (!session->requests.empty()) note("place kept over a restart", program.get());
    if (!session->process->queued_job) program->queued->id = 0;
    open_job(program);
  }
  if (is_unknown || (has_lost_daemon && program->opened)) follow_lineage(*program);
  come_back_to_parking(*program, has_lost_daemon);
  run_core();
}

void World::resume(Program& program) {
  Recovery::Holdings holdings;
  for (const FakeDevice& device : devices_) {
    const DeviceIndex index = device.info.index;
    holdings.credit[index] =
        program.live.at(index) + program.on_host.at(index) + program.page->words.lines.at(index).unspent();
  }
  for (const auto& [number, handle] : program.handles) {
    if (!handle.is_reservation) continue;
    holdings.reservations.push_back(handle.receipt);
    if (!program.session->claims.contains(number)) note("reservation reclaimed", &program);
  }
  program.session->credit->page().lend();
  const std::shared_ptr<Page> old = std::exchange(program.page, last_page_);
  const SessionRef session = std::exchange(program.session, nullptr);  // it is not on the new page yet
  core_->recovery.resume(session, holdings);
  program.session = session;
  for (DeviceIndex device = 0; device < most_devices; ++device) {
    (void)program.page->words.lines.at(device).refund(old->words.lines.at(device).unspent());
    program.page->words.lines.at(device).add_managed(old->words.lines.at(device).managed());
  }
  program.page->words.park_obstacle = old->words.park_obstacle.load();
  CreditGrants::ring(*session);

  std::erase_if(session->claims, [&](const auto& claim) { return !program.handles.contains(claim.first); });
  std::erase_if(program.handles, [&](const auto& handle) {
    const bool is_lost = !session->claims.contains(handle.first);
    check(!is_lost || (!handle.second.is_reservation && !handle.second.attached),
          "a grant outlives the daemon");
    return is_lost;
  });
  for (auto& [number, handle] : program.handles) {
    // What the journal lost is granted again only if it is still free.
    if (is_reclaiming_ && session->claims.at(number).reservation.charges.empty()) handle.reserved = 0;
  }
}

void World::reopen_job(const ProgramRef& launcher) {
  RunningJob& job = *launcher->opened;
  const auto on_grant = [&](const Receipt& receipt) {
    check(receipt.job->token == job.token, "a job keeps its token");
    if (!is_reclaiming_) return;
    for (const Charge& charge : receipt.job->reservation.charges)
      job.reserved.at(charge.device()) = charge.bytes();
  };
  ask(launcher, on_grant, [&](const CallerRef& caller) {
    core_->reservations.reopen_job(launcher->session, launcher->greeting.credentials, job.terms, job.reserve,
                                   job.token, *caller);
  });
}

void World::hang_up(Program& program) {
  if (!program.link) return;
  program.queued = nullptr;
  program.lose_orders();
  events_.emplace_back([this, link = std::exchange(program.link, nullptr), session = program.session] {
    core_->sessions.detach(session, *link);
  });
}

bool World::lose_connection() {
  const ProgramRef program = pick([](const Program& each) { return each.link && each.can_act(); });
  if (!program) return false;
  if (dice_->one_in(2)) {
    hang_up(*program);
  } else {
    core_->admission.cancel(*program->session, program->link.get());
  }
  return true;
}

ProgramRef World::connected_holder() {
  // Mostly one that does not wait; but a process may have threads.
  const std::size_t most_unanswered = dice_->one_in(8) ? 2 : 0;
  const ProgramRef program = pick([&](const Program& each) {
    // What the library grants would keep most from ever being parked.
    return is_active(each) && (!each.can_park || dice_->one_in(10)) && each.unanswered <= most_unanswered &&
           each.handles.size() < most_holdings;
  });
  if (program) connect(program);
  return program;
}

bool World::start_holder() {
  return start_program(false) != nullptr;
}

bool World::start_job() {
  const ProgramRef launcher = start_program(true);
  if (!launcher) return false;
  const auto job = std::make_shared<RunningJob>(RunningJob{.parent = launcher->job});
  if (dice_->one_in(2)) job->terms.limit = Size{dice_->from(10, 80) * mib};
  if (dice_->one_in(3)) job->terms.priority = to_priority(static_cast<std::uint32_t>(dice_->below(3)));
  if (favours_parking_ && dice_->one_in(2)) job->terms.priority = Priority::low;
  if (dice_->one_in(2)) job->terms.time = dice_->from(1, 20'000);
  if (dice_->one_in(2)) job->terms.parkable = !dice_->one_in(4);
  job->terms.has_keeper = true;
  if (!dice_->one_in(3)) {
    Wanted& reserve = job->reserve.emplace(draw_wanted());
    reserve.on_each = dice_->one_in(3);
    if (dice_->one_in(10)) reserve.count = 2;
  }
  launcher->queued = job;
  open_job(launcher);
  if (favours_parking_ && launcher->opened) start_program(false, launcher);
  return true;
}

void World::open_job(const ProgramRef& launcher) {
  const std::shared_ptr<RunningJob> job = launcher->queued;
  // It may have started while the launcher was away, under other limits than today's.
  const JobRef& own = launcher->session->process->job;
  const bool has_started = own && own->token != launcher->session->process->token;
  const auto on_grant = [this, launcher, job, has_started](const Receipt& receipt) {
    check(job->id == 0 || job->id == receipt.job->id, "a queued job keeps its id");
    check(has_started || receipt.job->parent || (receipt.job->devices & drained_).empty(),
          "a drained device takes no new job");
    check(receipt.job->id > 0 && job_ids_.insert(receipt.job->id).second, "no job id is given twice");
    job->token = receipt.job->token;
    if (job->reserve)
      job->reserve = {.size = job->reserve->size, .devices = receipt.job->devices, .on_each = true};
    launcher->job = launcher->opened = jobs_[job->token] = job;
    for (const Charge& charge : receipt.job->reservation.charges) {
      const Bytes before = promised(charge.device());
      job->reserved.at(charge.device()) = charge.bytes();
      if (promised(charge.device()) > before && !has_started)
        check_growth(*launcher, charge.device(), 0, true);
    }
  };
  ask(launcher, on_grant, [&](const CallerRef& caller) {
    core_->reservations.open_job(launcher->session, launcher->greeting.credentials, job->terms, job->reserve,
                                 caller);
  });
}

void World::ask_more(const ProgramRef& program) {
  if (program->is_holder() && program->can_use_gpu()) allocate(program, draw_wanted(), false);
}

bool World::allocate() {
  const ProgramRef program = pick([&](const Program& each) {
    return is_active(each) && each.can_use_gpu() && each.allocations.size() < most_holdings &&
           (each.unanswered == 0 || dice_->one_in(8));
  });
  if (!program) return false;
  // Programs mostly allocate what they have just freed, so the page often covers it.
  Wanted wanted = draw_wanted();
  const DeviceIndex device = any_device();
  if (const Bytes credit = program->page->words.lines.at(device).unspent();
      credit >= mib && !dice_->one_in(3)) {
    wanted.size = {dice_->from(1, credit / mib) * mib};
    wanted.devices = DeviceSet::only(device);
  }
  // Each would fit on its own, and together they do not.
  if (favours_parking_ && program->live.at(0) < 40 * mib && !dice_->one_in(3))
    wanted = {
        .size = {dice_->from(15, 30) * mib}, .devices = DeviceSet::only(0), .wait = forever, .arrived = now_};
  allocate(program, wanted, true);
  return true;
}

void World::allocate(const ProgramRef& program, const Wanted& wanted, bool tries_page) {
  const Bytes bytes = wanted.size.bytes;
  const auto take = [program, bytes,
                     is_managed = dice_->one_in(program->can_park ? 50 : 6)](DeviceIndex device) {
    program->allocations.push_back({device, bytes, is_managed});
    program->live.at(device) += bytes;
    if (!is_managed) return;
    program->page->words.lines.at(device).add_managed(bytes);
    program->page->words.park_obstacle = ParkObstacle::managed_memory;
  };
  // With no request, and so even while there is no daemon.
  if (const DeviceIndex device = *wanted.devices.begin();
      tries_page && !wanted.devices.empty() && program->page->words.lines.at(device).try_spend(bytes)) {
    take(device);
    note("paid from credit", program.get());
    // It may spend again what it has only just freed, until the daemon hears of that.
    if (program->session && !program->must_ring) check_growth(*program, device, 0, false);
    return;
  }
  connect(program);
  const auto on_grant = [this, program, take](const Receipt& receipt) {
    take(receipt.device);
    check(now_ >= grace_ends_, "nothing is granted while holders claim what the journal lost");
    check_growth(*program, receipt.device, 0, false);
    check_limits(*program, receipt.device);
  };
  ask(program, on_grant, [&](const CallerRef& caller) {
    core_->credit_grants.spend(program->session, wanted, dice_->one_in(4), dice_->one_in(16), caller);
  });
}

bool World::free() {
  const ProgramRef program =
      pick([](const Program& each) { return each.can_use_gpu() && !each.allocations.empty(); });
  if (program) free(*program);
  return program != nullptr;
}

void World::free(Program& program) {
  std::swap(program.allocations.at(dice_->below(program.allocations.size())), program.allocations.back());
  const auto [device, bytes, is_managed] = program.allocations.back();
  program.allocations.pop_back();
  program.live.at(device) -= bytes;
  CreditLine& line = program.page->words.lines.at(device);
  if (is_managed) line.add_managed(-bytes);
  if (line.refund(bytes)) program.must_ring = true;
  if (program.must_ring && !dice_->one_in(4)) ring(program);
}

bool World::subscribe() {
  const ProgramRef program = connected_holder();
  if (program) core_->trimmer.subscribe(*program->session, *program->link);
  return program != nullptr;
}

bool World::trim() {
  const ProgramRef program =
      pick([](const Program& each) { return each.can_act() && each.link && !each.asked_to_trim.empty(); });
  if (!program) return false;
  program->asked_to_trim = {};
  while (program->can_use_gpu() && !program->allocations.empty() && !dice_->one_in(3)) free(*program);
  core_->trimmer.note_answer(*program->link, now_);
  return true;
}

void World::ring(Program& program) {
  if (std::exchange(program.must_ring, false) && program.session) CreditGrants::ring(*program.session);
}

bool World::ring() {
  const ProgramRef program = pick([](const Program& each) { return each.can_act() && each.must_ring; });
  if (program) ring(*program);
  return program != nullptr;
}

bool World::reserve() {
  const ProgramRef program = connected_holder();
  if (!program) return false;
  const auto on_grant = [this, program](const Receipt& receipt) {
    const Bytes before = promised(receipt.device);
    program->handles[receipt.handle] = {.receipt = receipt, .is_reservation = true, .reserved = receipt.size};
    if (promised(receipt.device) > before) check_growth(*program, receipt.device, 0, true);
  };
  ask(program, on_grant,
      [&](const CallerRef& caller) { core_->reservations.reserve(program->session, draw_wanted(), caller); });
  return true;
}

bool World::release_job() {
  const ProgramRef asker = pick([](const Program& each) { return each.job && each.session; });
  if (!asker) return false;
  const JobRef job = asker->session->process->job;
  if (!job) return false;
  const auto is_inside = [&](const JobToken& token) {
    const JobRef known = core_->jobs.find(token);
    return known && known->is_within(*job);
  };
  for (const auto& [token, each] : jobs_) {
    if (is_inside(token)) each->reserved = {};
  }
  for (const ProgramRef& program : programs_) {
    const auto session = core_->sessions.all().find(program->greeting.session);
    if (session == core_->sessions.all().end() || !session->second->holds_within(*job)) continue;
    for (auto& [number, handle] : program->handles) handle.reserved = 0;
  }
  core_->reservations.release(*job);
  return true;
}

bool World::make_buffer() {
  const ProgramRef program = connected_holder();
  if (!program) return false;
  NewBuffer asked{.exist_ok = dice_->one_in(2), .attachable = dice_->one_in(2)};
  asked.facts.set_spillable(!dice_->one_in(4));
  if (dice_->one_in(2)) {
    asked.facts.set_name(std::string(1, static_cast<char>('a' + dice_->below(3))));
    asked.lifetime = static_cast<NewBuffer::Lifetime>(dice_->below(3));
  }
  const auto on_grant = [this, program, lifetime = asked.lifetime](const Receipt& receipt) {
    const Buffer& buffer = *program->session->claims.at(receipt.handle).buffer;
    const std::uint64_t contents = FakeDevice::block_of(*buffer.storage)->contents;
    program->handles[receipt.handle] = {.receipt = receipt, .contents = contents};
    if (lifetime == NewBuffer::Lifetime::kept && !receipt.existed && store_.exists)
      kept_[{program->uid(), buffer.facts.name()}] = contents;
  };
  Wanted wanted = draw_wanted();
  if (asked.exist_ok) wanted.size = {10 * mib};
  ask(program, on_grant,
      [&](const CallerRef& caller) { core_->buffers.allocate(program->session, wanted, asked, caller); });
  return true;
}

// Reads it, or attaches it.
bool World::use_buffer() {
  const ProgramRef program = connected_holder();
  if (!program || program->handles.empty()) return false;
  const auto& [number, handle] = *std::next(
      program->handles.begin(), static_cast<std::ptrdiff_t>(dice_->below(program->handles.size())));
  const BufferRef buffer = program->session->claims.at(number).buffer;
  if (!buffer || buffer->is_lost || buffer->device->fault) return false;
  const bool attaches = buffer->medium() != Medium::plain && dice_->one_in(3);
  const auto on_pinned = [this, program, attaches, link = program->link,
                          contents = handle.contents](const Residency::Pinned& pinned) {
    if (is_ending_) return;
    const bool is_on_host = pinned.refusal || pinned.error;
    const BlockRef block = FakeDevice::block_of(*pinned.pin->storage);
    check(block->contents == contents, "a buffer keeps its contents wherever it goes");
    check(is_on_host || !program->session || program->link != link || !pinned.pin->is_spilled(),
          "a pinned buffer is on its device");
    if (!attaches || is_on_host) return transfers_.push_back(pinned.pin);
    events_.emplace_back([this, program, link, block, pin = pinned.pin] {
      if (program->link != link) return;
      const auto on_grant = [&](const Receipt& receipt) {
        program->handles[receipt.handle] = {.receipt = receipt, .attached = block};
      };
      ask(program, on_grant,
          [&](const CallerRef& caller) { grant_claim(*program->session, {.attachment = pin}, *caller, {}); });
    });
  };
  core_->residency.pin(buffer, program->session, on_pinned);
  return true;
}

bool World::remove_buffer() {
  BufferRef chosen;
  std::uint64_t count = 0;
  for (const auto& [serial, buffer] : core_->store.buffers()) {
    if (buffer->is_ready() && !buffer->facts.name().empty() && dice_->one_in(++count))
      chosen = buffer->self.lock();
  }
  if (!chosen) return false;
  kept_.erase({chosen->facts.uid(), chosen->facts.name()});
  core_->store.remove(chosen);
  return true;
}

bool World::close_handle() {
  const ProgramRef program =
      pick([](const Program& each) { return each.can_act() && !each.handles.empty(); });
  if (!program) return false;
  connect(program);
  if (program->handles.empty()) return true;
  const auto handle =
      std::next(program->handles.begin(), static_cast<std::ptrdiff_t>(dice_->below(program->handles.size())));
  program->session->claims.erase(program->handles.extract(handle).key());
  return true;
}

}  // namespace gb::sim::whole_core
