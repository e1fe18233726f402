// What the hooks do to park and wake a program, and the promises about that.
#include "tests/simulation/core/world.hpp"

namespace gb::sim::whole_core {
namespace {

bool is_charged_in(const journal::Contents& journal, std::uint64_t session) {
  return std::ranges::none_of(journal.records, [&](const auto& record) {
    return record.second.credit().session() == session && record.second.credit().is_parked();
  });
}

}  // namespace

void World::take_order(Program& program, const ParkOrder& order) {
  check(!program.order, "a program has one order at a time");
  program.order = order;
  const Job& job = *program.session->process->job;
  if (order.step == ParkStep::locked && !parked_by_hand_.contains(job.id)) {
    const bool is_promised = std::ranges::any_of(job.party->accounts, &Account::floor);
    check(job.terms.parkable.value_or(!is_promised || job.party->priority == Priority::low),
          "a job that has a promise, or has opted out, is not parked");
  }
  if (order.step == ParkStep::parked) {
    for (const ProgramRef& other : programs_) {
      const bool is_of_job =
          other->session && other->session->process && other->session->process->job.get() == &job;
      // One that has only just lost its connection has unlocked itself, and the daemon cannot know.
      check(!is_of_job || !other->link || other->step != ParkStep::running || other->live == PerDevice{},
            "a job is parked whole or not at all");
    }
  }
  if (order.step != ParkStep::running || program.step != ParkStep::parked) return;
  check(is_charged_in(journal::replay(disk_.contents), program.greeting.session),
        "the journal has a grant before it is used");
  for (const FakeDevice& card : devices_) {
    const Bytes needed = program.on_host.at(card.info.index);
    check(needed == 0 || needed + card.stranger_bytes_read <= card.info.global_bytes,
          "no restore begins without room");
  }
}

void World::report_step(Program& program, const std::string& failure) {
  core_->parking.report(*program.session, *program.link, {program.step, failure});
}

void World::restore(Program& program) {
  for (DeviceIndex device = 0; device < most_devices; ++device)
    program.live.at(device) += std::exchange(program.on_host.at(device), 0);
  program.step = ParkStep::running;
}

// On a new connection.
void World::come_back_to_parking(Program& program, bool has_lost_daemon) {
  if (!program.can_park) return;
  if (program.step == ParkStep::parked && has_lost_daemon) {
    note("parked over a restart", &program);
    // It had given up on the daemon. Only a journal that can be written keeps that known.
    if (has_faults_ && !disk_.is_full && !core_->journal.fault() && dice_->one_in(8)) restore(program);
  }
  report_step(program);
}

bool World::obey_order() {
  if (std::exchange(wants_reading_, false)) {
    for (const FakeDevice& device : devices_) read_driver(device.info.index);
    return true;
  }
  const ProgramRef program = pick([](const Program& each) { return each.can_act() && each.order; });
  if (!program) return false;
  const ParkOrder order = std::exchange(program->order, std::nullopt).value_or(ParkOrder());
  std::string failure;
  if (order.step == ParkStep::running) {
    note(program->step == ParkStep::parked ? "woken" : "parking called off", program.get());
    restore(*program);
  } else if (program->page->words.park_obstacle != ParkObstacle::none || (has_faults_ && dice_->one_in(12))) {
    failure = dice_->one_in(2) ? "failed" : "";
    program->step = ParkStep::running;
  } else {
    program->step = order.step;
    const bool frees_nothing = has_faults_ && dice_->one_in(20);
    if (order.step == ParkStep::parked && !frees_nothing) program->on_host = std::exchange(program->live, {});
  }
  report_step(*program, failure);
  return true;
}

bool World::idle_or_call() {
  const ProgramRef program = pick([](const Program& each) { return each.can_act() && each.can_park; });
  if (!program) return false;
  if (program->step == ParkStep::running) {
    program->page->words.idle_plus_one =
        dice_->one_in(3) ? 1 : dice_->from(1, 4 * policy_.settings.park_idle);
  } else if (connect(program); program->step != ParkStep::running) {
    core_->parking.note_call(*program->session->process->job);
  }
  return true;
}

bool World::park_or_wake_by_hand() {
  const ProgramRef program =
      pick([](const Program& each) { return each.can_park && each.session && each.link; });
  if (!program) return false;
  Job& job = *program->session->process->job;
  if (core_->parking.is_involved(job)) return core_->parking.wake_by_hand(job);
  try {
    core_->refresh(core_->ledger.tree().devices(), now_);
    core_->parking.park_by_hand(job, "somebody");
    parked_by_hand_.insert(job.id);
  } catch (const Error&) {
    return false;
  }
  return true;
}

// Every parked program wants the GPU again, and time goes by for those that have only just woken.
void World::wake_everybody() {
  for (const ProgramRef& program : std::vector(programs_)) {
    if (!program->can_park || !program->can_act()) continue;
    connect(program);
    core_->parking.wake_by_hand(*program->session->process->job);
  }
  for (const JobRef& job : core_->jobs.all()) {
    if (job->park_record) now_ = std::max(now_, job->park_record->stays_until);
  }
  if (!core_->parking.is_idle()) now_ += 3000;
}

bool World::is_waking(const RunningJob& job) const {
  const JobRef known = core_->jobs.find(job.token);
  return known && core_->parking.state_of(*known) == JobState::waking;
}

// A parked job's reservation is away with it.
Bytes World::reserved_by(const RunningJob& job, DeviceIndex device) const {
  const JobRef known = core_->jobs.find(job.token);
  return known && known->park_record && !known->park_record->reservation.empty() ? 0
                                                                                 : job.reserved.at(device);
}

}  // namespace gb::sim::whole_core
