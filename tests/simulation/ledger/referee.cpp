#include "tests/simulation/ledger/referee.hpp"

#include <numeric>

namespace gb::sim::ledger_only {
namespace {

constexpr Set nothing = 0;

unsigned limit_named_in(const Refusal& refusal) {
  if (refusal.limit == Limit::max_alloc) return max_alloc;
  if (refusal.limit == Limit::device || refusal.limit == Limit::memory) return machine;
  const auto owner = static_cast<Id>(std::stoul(refusal.owner));
  return refusal.limit == Limit::max_reserve ? max_reserve_of(owner) : owner;
}

// The quotas that are no wider than the widest of these.
Set quotas_up_to(Set limits) {
  constexpr Set of_users = users | users << id_count;
  if ((limits & groups) != 0) return groups | of_users | jobs;
  if ((limits & of_users) != 0) return of_users | jobs;
  return (limits & jobs) != 0 ? jobs : nothing;
}

const Placement& option_on(const Request& request, DeviceIndex device) {
  const auto option = std::ranges::find(request.placements, device, &Placement::device);
  require(option != request.placements.end(), "an answer is about a device that was asked for");
  return *option;
}

}  // namespace

void Referee::add_waiter(Request request, Ticket ticket) {
  require(model_->fits(request, nothing), "what can never fit is refused at once");
  std::erase_if(request.placements, [&](const Placement& option) {
    return model_->strain(request, option, nothing).passed != 0;
  });
  waiters_.push_back({std::move(request), ticket});
}

Request Referee::remove_waiter(Ticket ticket) {
  const auto waiter = std::ranges::find(waiters_, ticket, &Waiting::ticket);
  require(waiter != waiters_.end(), "only a waiter is answered, and only once");
  Request request = std::move(*waiter);
  waiters_.erase(waiter);
  return request;
}

void Referee::drop_hopeless_options() {
  for (Waiting& waiter : waiters_) {
    if (!model_->fits(waiter, nothing)) continue;
    std::erase_if(waiter.placements, [&](const Placement& option) {
      return model_->strain(waiter, option, nothing).passed != 0;
    });
  }
}

// A waiter may be at any limit that it would pass, and must be there if nothing else could hold it up. One
// for several devices is at all of them, unless a quota is in its way; and then it may have kept places at
// others.
void Referee::place_waiters() {
  PerDevice<Set> taken{};
  for (Waiting& waiter : waiters_) {
    waiter.may_be_at = waiter.must_be_at = {};
    Set in_its_way = 0;
    for (const Placement& option : waiter.placements) {
      const auto [pressed, passed, growth] = model_->strain(waiter, option);
      const Set obstacles =
          passed | ((waiter.on_each ? pressed | bit(machine) : pressed) & taken[option.device]);
      waiter.may_be_at[option.device] = passed;
      if (std::has_single_bit(obstacles)) waiter.must_be_at[option.device] = passed;
      in_its_way |= obstacles;
      waiter.has_met[option.device] |= pressed | model_->lineage(waiter.asker);
    }
    for (const Placement& option : waiter.placements) {
      waiter.may_be_at[option.device] |= waiter.has_met[option.device] & quotas_up_to(in_its_way);
      if (waiter.on_each) {
        waiter.may_be_at[option.device] |= in_its_way & bit(machine);
        waiter.must_be_at[option.device] = in_its_way == bit(machine) ? in_its_way : 0;
      }
      taken[option.device] |= waiter.may_be_at[option.device];
    }
  }
}

// Under a job's limit its own processes and inner jobs compete, and under any other the outermost jobs do.
bool Referee::is_senior(const Request& request, DeviceIndex device, unsigned limit, Ticket to) const {
  const Set lineage = model_->lineage(request.asker);
  const Set below = (bit(limit) & lineage) != 0 ? lineage & ~between(0, limit + 1) : lineage;
  const Id contender = std::countr_zero(below | bit(request.asker));
  return model_->sheet(device).of[contender].weight() != 0 && model_->members[contender].since[device] < to;
}

Set Referee::queues_before(const Request& request, DeviceIndex device, Set limits, Places places) const {
  Set found = 0;
  for (const Waiting& waiter : waiters_) {
    if (waiter.arrival >= request.arrival) break;
    for (const unsigned limit : each((waiter.*places)[device] & limits)) {
      if (!is_senior(request, device, limit, waiter.arrival)) found |= bit(limit);
    }
  }
  return found;
}

bool Referee::is_held_back(const Request& request) const {
  if (model_->is_fair) return !waiters_.empty() || !model_->fits(request);
  return !request.is_met([&](const Placement& option) {
    const auto [pressed, passed, growth] = model_->strain(request, option);
    return passed == 0 && queues_before(request, option.device, pressed, &Waiting::may_be_at) == 0;
  });
}

bool Referee::is_first_of_its_asker(const Request& request) const {
  return std::ranges::none_of(waiters_, [&](const Request& other) {
    return other.asker == request.asker && other.arrival < request.arrival;
  });
}

// What cannot come back while it waits: its own, and its jobs', since they cannot end.
Set Referee::frozen_by(Id asker) const {
  const Set lineage = model_->lineage(asker);
  return model_->held_where([&](const Holding& holding) { return (lineage & bit(holding.owner)) != 0; });
}

// Everyone who does not wait finishes, then whoever fits, and so on. These are the holders that are left.
std::vector<const Request*> Referee::deadlocked(const Request* also) const {
  std::vector<const Request*> left;
  if (also != nullptr) left.push_back(also);
  for (const Request& waiter : waiters_) {
    const bool is_second = !is_first_of_its_asker(waiter) || (also != nullptr && also->asker == waiter.asker);
    if (!is_second && frozen_by(waiter.asker) != 0) left.push_back(&waiter);
  }
  while (true) {
    Set frozen = 0;
    for (const Request* request : left) frozen |= frozen_by(request->asker);
    if (std::erase_if(left, [&](const Request* request) { return model_->fits(*request, frozen); }) == 0)
      return left;
  }
}

void Referee::check_grant(const Request& request, const Grant& grant) const {
  DeviceSet devices;
  for (const Charge& charge : grant.charges) {
    const Placement& option = option_on(request, charge.device());
    require(charge.bytes() == request.holding(option).bytes, "a grant is of what was asked, rounded up");
    require(model_->strain(request, option).passed == 0, "no grant passes a ceiling");
    devices.insert(charge.device());
  }
  require(std::cmp_equal(std::popcount(devices.bits), request.on_each ? request.placements.size() : 1),
          "a grant is on one device, or on each");
}

void Referee::check_turn(const Request& request, const Grant& grant, bool has_waited) {
  if (model_->is_fair) return;
  place_waiters();
  const auto passes_somebody = [&](const Charge& charge) {
    const Set pressed = model_->strain(request, option_on(request, charge.device())).pressed;
    return queues_before(request, charge.device(), pressed, &Waiting::must_be_at) != 0;
  };
  if (waiters_.empty() || std::ranges::none_of(grant.charges, passes_somebody)) return;

  // Only a holder may, and only if somebody before it waits for what the waiters hold.
  Set frozen = frozen_by(request.asker);
  require(has_waited && frozen != 0, "nobody passes an earlier waiter");
  for (const Request& waiter : waiters_) frozen |= frozen_by(waiter.asker);
  const auto is_stuck = [&](const Request& waiter) {
    return waiter.arrival < request.arrival && !model_->fits(waiter, frozen);
  };
  require(std::ranges::any_of(waiters_, is_stuck), "a holder passes only to end a standstill");
}

void Referee::check_refusal(const Request& request, const Refusal& refusal) {
  const Placement& option = option_on(request, refusal.device);
  const unsigned limit = limit_named_in(refusal);
  require((refusal.reason == Reason::never_fits) == !model_->fits(request, nothing),
          "'never fits' is said when it is so");
  require(refusal.wanted_bytes >= option.size, "a refusal says how much was asked");
  place_waiters();
  const Strain strain =
      model_->strain(request, option, refusal.reason == Reason::never_fits ? nothing : everything);
  if (refusal.reason == Reason::deadlock) {
    const std::vector<const Request*> stuck = deadlocked(&request);
    require(frozen_by(request.asker) != 0 && !stuck.empty(), "a deadlock is real");
    require(std::ranges::max(stuck, {}, &Request::arrival) == &request,
            "the last to begin waiting gives way");
  } else if (refusal.reason == Reason::behind_queue) {
    require(model_->fits(request) && is_held_back(request), "nobody is refused needlessly");
    require(model_->is_fair || queues_before(request, option.device, bit(limit), &Waiting::may_be_at) != 0,
            "a refusal names a queue that exists");
  } else {
    require(refusal.reason == Reason::never_fits || is_held_back(request), "nobody is refused needlessly");
    require((strain.passed & bit(limit)) != 0, "a refusal names a limit that is in the way");
  }

  check_figures_of(request, refusal);
}

void Referee::check_figures_of(const Request& request, const Refusal& refusal) {
  const DeviceIndex device = refusal.device;
  const unsigned limit = limit_named_in(refusal);
  constexpr const char* promise = "a refusal gives the limit, and who holds what is under it";
  if (refusal.limit == Limit::max_alloc)
    return require(refusal.limit_bytes == model_->hardware[device].max_alloc, promise);
  if (refusal.limit == Limit::memory)
    return require(refusal.limit_bytes == model_->hardware[device].usable, promise);
  if (refusal.limit == Limit::max_reserve)
    return require(refusal.limit_bytes == model_->members[limit - id_count].max_reserve[device], promise);
  const Bytes listed =
      std::transform_reduce(refusal.holders.begin(), refusal.holders.end(), refusal.others_bytes, std::plus{},
                            [](const Share& share) { return share.bytes; });
  require(refusal.limit_bytes == model_->members[limit].ceiling[device] &&
              listed == model_->sheet(device).of[limit].charged,
          promise);
  // A waiter that is refused is told what it could have had at its place in the queue.
  if (request.asker >= first_process && refusal.reason != Reason::deadlock &&
      refusal.reason != Reason::never_fits)
    check_available(request.asker, device, refusal.available_bytes);
}

void Referee::check_spill(const Request& request, Set victims, Set candidates, Bytes room) const {
  if (victims == 0) {
    const bool is_easy = waiters_.empty() && room == unlimited && model_->fits(request, ~candidates);
    return require(!is_easy || model_->fits(request), "a spill plan is found where there is one");
  }
  require((victims & ~candidates) == 0, "only candidates are spilled");
  require(model_->fits(request, ~victims), "a spill plan is sufficient");
  PerDevice<Bytes> moved{};
  for (const Slot slot : each(victims)) {
    const Holding& victim = model_->holdings[slot];
    require((moved[victim.device] += victim.bytes) <= room, "a spill plan fits the area");
    // Without it, the request must pass a limit, or else reach one where others may be waiting. In the fair
    // order it also counts by how much it grows there, since a little may fit beside a waiter.
    const Placement& option = option_on(request, victim.device);
    const Strain planned = model_->strain(request, option, ~victims);
    const Strain without = model_->strain(request, option, ~victims | bit(slot));
    const bool meets_waiters =
        without.pressed != planned.pressed || (model_->is_fair && without.growth > planned.growth);
    require(without.passed != 0 || (!waiters_.empty() && meets_waiters), "a spill plan is minimal");
  }
}

void Referee::check_figures(const AccountTree& tree, std::span<const PartyRef> parties) const {
  require(std::cmp_equal(tree.parties().size(), std::popcount(model_->present)),
          "a party goes with its last charge");
  for (DeviceIndex device = 0; device < model_->device_count; ++device) {
    const Sheet& sheet = model_->sheet(device);
    require(tree.capacity(device).set_aside == sheet.set_aside, "the figures are exact");
    for (const Id id : each(model_->present)) {
      const Account& real = (id == machine ? tree.machine() : *parties[id]).accounts[device];
      const Figures& ours = sheet.of[id];
      require(real.floor == ours.floor && real.charged == ours.charged && real.promised == ours.promised &&
                  real.used == ours.used && real.peak == model_->members[id].peak[device],
              "the figures are exact");
    }
  }
}

void Referee::check_available(Id asker, DeviceIndex device, Bytes available) {
  place_waiters();
  const auto asking = [&](Bytes bytes) {
    return Request{asker, Purpose::use, {{device, bytes}}, false, false, unlimited};
  };
  require(model_->fits(asking(available)), "what is said to be available fits");
  require(is_held_back(asking(available + 1)), "no more is available than is said");
}

void Referee::check_waiters(const Queues& queues) {
  place_waiters();
  const auto rank_of = [&](const Waiting& waiter) { return queues.rank(waiter.ticket); };
  if (const auto first = std::ranges::min_element(waiters_, std::less(), rank_of); first != waiters_.end())
    require(!model_->fits(*first), "whoever is first in the order waits only for room");
  for (const Waiting& waiter : waiters_) {
    // Whatever its rights, a thread's request may stand behind those of its own process.
    require(!is_first_of_its_asker(waiter) || is_held_back(waiter), "nobody waits needlessly");
  }
  require(deadlocked().empty(), "no deadlock is left standing");
}

}  // namespace gb::sim::ledger_only
