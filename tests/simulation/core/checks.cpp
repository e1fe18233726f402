// The promises, held against what the programs and the drivers really have.
#include "tests/simulation/core/world.hpp"

namespace gb::sim::whole_core {

void World::broken(const char* invariant) const {
  if (broken_ == nullptr) broken_ = invariant;
}

// By programs' own allocations.
Bytes World::in_use(DeviceIndex device, const Test& counts) const {
  Bytes total = 0;
  for (const ProgramRef& program : programs_) {
    if (!counts || counts(*program)) total += program->live.at(device);
  }
  return total;
}

// The same, but a process or a job counts for no less than it has reserved.
Bytes World::promised(DeviceIndex device, bool counts_waking) const {
  struct Sum {
    const RunningJob* job;
    std::size_t depth;
    Bytes bytes;
  };
  std::vector<Sum> sums;
  Bytes total = 0;
  const auto add = [&](const RunningJob* job, Bytes bytes) {
    if (job == nullptr) return void(total += bytes);
    const auto found = std::ranges::find(sums, job, &Sum::job);
    if (found != sums.end()) return void(found->bytes += bytes);
    std::size_t depth = 0;
    for (const RunningJob* outer = job; outer != nullptr; outer = outer->parent.get()) ++depth;
    sums.push_back({job, depth, bytes});
  };
  for (const ProgramRef& program : programs_) {
    Bytes reserved = 0;
    for (const auto& [number, handle] : program->handles)
      reserved += handle.receipt.device == device ? handle.reserved : 0;
    add(program->job.get(), std::max(reserved, program->live.at(device)));
  }
  while (!sums.empty()) {
    std::swap(*std::ranges::max_element(sums, {}, &Sum::depth), sums.back());
    const Sum innermost = sums.back();
    sums.pop_back();
    const Bytes reserved =
        counts_waking || !is_waking(*innermost.job) ? reserved_by(*innermost.job, device) : 0;
    add(innermost.job->parent.get(), std::max(innermost.bytes, reserved));
  }
  return total;
}

// The program has just got more of a device. `unmade_bytes` is a buffer that the driver has yet to make.
void World::check_growth(const Program& program, DeviceIndex device, Bytes unmade_bytes,
                         bool is_reservation) const {
  const FakeDevice& card = devices_[device];
  check(!card.fault, "nothing is given out on a device that is lost");
  // What a reservation covers was granted with that, whatever has happened since.
  const Process& process = *program.session->process;
  const Party* party = process.party ? process.party.get() : process.job->party.get();
  if (is_reservation && party->accounts[device].floor <= party->accounts[device].charged)
    return;  // its buffers
  if (is_reservation) party = party->parent.get();
  for (; party->scope <= Scope::job; party = party->parent.get()) {
    if (party->accounts[device].floor != 0 &&
        party->accounts[device].charged <= party->accounts[device].floor)
      return;
  }
  // A job may wake over a budget that was lowered under it, once all is free but the others' guarantees. A
  // grant within one of those can be decided in the same pass, and be told after the job has its reservation
  // back.
  const bool is_guaranteed = party->accounts[device].floor >= party->accounts[device].charged;
  const Bytes taken =
      std::max(promised(device, !is_guaranteed), in_use(device) + card.buffer_bytes + unmade_bytes);
  check(taken <= policy_.devices.at(device).budget, "nobody grows past the budget");
  // A guarantee stands against a stranger who came after it.
  if (is_guaranteed) return;
  check(taken + card.stranger_bytes_read <= card.info.global_bytes,
        "nobody grows into memory that a stranger has");
}

void World::check_limits(const Program& program, DeviceIndex device) const {
  if (!program.cgroup.empty()) return check_allotment(program, device);
  const Process& process = *program.session->process;
  for (const Party* party = process.party.get(); party->scope <= Scope::job; party = party->parent.get()) {
    if (party->accounts[device].floor != 0) return;
  }
  const auto is_theirs = [&](const Program& each) { return each.uid() == program.uid(); };
  const Bytes of_user = in_use(device, is_theirs);
  check(of_user <= policy_.bytes(policy_.user(program.uid()).limit, device, unlimited),
        "no user grows past their limit");
  check(in_use(0, is_theirs) + in_use(1, is_theirs) <= policy_.total_limit(policy_.user(program.uid())),
        "no user grows past their total limit");
  if (policy_.groups.contains(1)) {
    const Section& group = policy_.groups.at(1);
    const Bytes of_group = in_use(device, [](const Program& each) { return each.cgroup.empty(); });
    check(of_group <= policy_.bytes(group.limit, device, unlimited), "no group grows past its limit");
    check(of_user <= policy_.bytes(group.member_limit, device, unlimited),
          "no member grows past their limit");
  }
  if (!program.job || process.job->is_placeholder) return;
  const Bytes of_job = in_use(device, [&](const Program& each) { return each.job == program.job; });
  check(of_job <= policy_.bytes(program.job->terms.limit, device, unlimited), "no job grows past its limit");
}

void World::check_no_credit_on(DeviceIndex device, const char* invariant) const {
  for (const ProgramRef& program : programs_) {
    if (program->session && program->page && !program->must_ring && !program->session->credit->is_parked())
      check(program->page->words.lines.at(device).unspent() == 0, invariant);
  }
}

// The page must say what a request would find, which takes everybody's credit back first.
bool World::ask_for_free_memory() {
  const ProgramRef program = pick([](const Program& each) {
    return each.can_use_gpu() && each.session && each.page && each.session->state == Session::State::current;
  });
  const DeviceIndex device = any_device();
  if (!program || !program->session->process || !core_->ledger.queues().waiters().empty()) return false;
  const Process& process = *program->session->process;
  const Account& all = core_->ledger.tree().machine().accounts[device];
  const Bytes charged = all.charged;
  core_->availability.poll(now_);
  check(all.charged == charged, "no credit is taken back for a figure on a page");
  const std::optional<Bytes> shown = program->page->words.lines.at(device).attainable();

  core_->credit.collect(core_->ledger.tree().devices(), false);
  if (all.charged != charged) note("free memory counts credit");
  const bool is_usable =
      !devices_[device].fault && (process.job->devices.empty() || process.job->devices.contains(device));
  const Bytes attainable =
      program->session->credit->granted(device) + core_->ledger.available(*process.party, device);
  check(shown == (is_usable ? attainable : 0), "a page shows the most that its holder could have");
  return true;
}

void World::check_kept_buffers(bool may_be_lost) {
  std::erase_if(kept_, [&](const auto& kept) {
    const BufferRef buffer = core_->store.find(kept.first.first, kept.first.second);
    const bool is_whole = buffer && !buffer->is_lost && buffer->facts.has_kept_for() &&
                          FakeDevice::block_of(*buffer->storage)->contents == kept.second;
    check(is_whole || may_be_lost, "a kept buffer outlives the daemon, with its contents");
    if (is_whole) note("buffer kept over a restart");
    return !is_whole;
  });
}

// After every step.
void World::check_accounts() {
  for (const FakeDevice& device : devices_) {
    const DeviceIndex index = device.info.index;
    const Account& all = core_->ledger.tree().machine().accounts[index];
    check(all.charged >= std::max(promised(index), in_use(index) + device.buffer_bytes),
          "whatever anybody has is charged");
    if (core_->ledger.queues().any_on(index)) check_no_credit_on(index, "nobody waits for unspent credit");
  }
}

void World::check_nothing_is_left() const {
  const AccountTree& tree = core_->ledger.tree();
  for (const FakeDevice& device : devices_) {
    const Capacity& capacity = tree.capacity(device.info.index);
    const Account& all = tree.machine().accounts[device.info.index];
    check(all.used == 0 && all.charged == capacity.guaranteed && capacity.set_aside == 0 &&
              capacity.holding.empty() && capacity.placed.empty(),
          "the accounts end empty");
    check(device.buffer_bytes == 0, "the driver has every buffer back");
  }
  check(core_->sessions.all().empty() && core_->jobs.all().empty() && store_.blocks.empty(),
        "no session, job or buffer is left");
  check(std::ranges::count_if(journal::replay(disk_.contents).records,
                              [](const auto& each) { return !each.second.has_recent_use(); }) == 2,
        "the journal keeps only the machine, the next job id and the users' recent use");
  check(core_->parking.is_idle(), "no job is left parked");
  for (const UserRef& user : core_->users.all()) check(user->in_use == Bounds{}, "every lease is given back");
}

}  // namespace gb::sim::whole_core
