// The ledger's answers to a request as it arrives.
#include "daemon/ledger/ledger.hpp"
#include "daemon/ledger/explain.hpp"
#include "daemon/ledger/invariant.hpp"
#include "daemon/ledger/placement.hpp"

namespace gb {

Ledger::Ledger(std::span<const DeviceInfo> devices, std::function<void()> wake)
    : wake_(std::move(wake)), tree_(devices, [this](Party& party, DeviceIndex device, bool has_more_room) {
        ++version_;
        if (queues_.waiters().empty() && holders_.stalls().empty()) return;
        if (has_more_room) queues_.note_room(party, device);
        holders_.follow(party, device);
        note_work();
      }) {}

void Ledger::note_work() {
  ++version_;
  if (!std::exchange(has_work_, true)) wake_();
}

// What no amount of free memory would help.
std::optional<Obstacle> Ledger::unusable(const Demand& demand, const Placement& placement) const {
  const Capacity& capacity = tree_.capacity(placement.device);
  const bool is_oversize = demand.one_buffer && placement.size > capacity.info.max_alloc_bytes;
  if (!is_oversize && !capacity.is_offline) return std::nullopt;
  return Obstacle{Reason::never_fits, is_oversize ? Limit::max_alloc : Limit::memory, &tree_.machine(),
                  placement};
}

// A drained device still serves the jobs that were given it or have used it. A new job is one of those only
// as a step of a job that was given it, and not when a script that has used it starts the next of a sweep.
bool Ledger::is_drained_for(const Party& party, DeviceIndex device) const {
  const Capacity& capacity = tree_.capacity(device);
  if (!capacity.drain_reason || party.is_parked) return false;
  for (const Party* above = &party; above->scope <= Scope::job; above = above->parent.get()) {
    const Account& account = above->accounts[device];
    const bool has_used_it = account.peak != 0 || account.weight() != 0 || account.overhead != 0;
    if ((has_used_it && party.scope == Scope::process) || capacity.placed.contains(above)) return false;
  }
  return true;
}

Ledger::Turn Ledger::turn_of(const Party& asker, std::optional<Ticket> ticket) const {
  if (queues_.waiters().empty()) return {{.ticket = next_ticket_}};
  return {ticket ? queues_.rank(*ticket) : queues_.rank(asker, next_ticket_), asker.deadline(tree_.now()),
          asker.is_parked && asker.priority == Priority::low};
}

std::optional<Rank> Ledger::first_in(const QueueKey& key) const {
  return queues_.is_fair() && key.is_of_device() ? holds_.holder_of(key.device) : queues_.head(key);
}

// A job that had its turn before the head may grow past it: it has to finish to give any memory back.
Bytes Ledger::allowance(const Party& contender, const Party& owner, DeviceIndex device, Limit limit,
                        const Turn& turn) const {
  if (!queues_.any_on(device) && limit != Limit::total) return unlimited;
  const QueueKey key(owner, device, limit);
  const std::optional<Rank> head = first_in(key);
  if (!head || head->ticket == turn.rank.ticket || turn.rank < *head) return unlimited;
  const Account& account = contender.accounts[device];
  if (contender.scope <= Scope::job && account.weight() != 0 && account.since <= head->ticket)
    return unlimited;
  if (!queues_.is_fair() || !key.is_of_device()) return 0;
  if (turn.gives_way && queues_.waiters().at(head->ticket).demand.party->job().priority != Priority::low)
    return unlimited;
  return holds_.allowance(device, turn.deadline, version_);
}

std::optional<Obstacle> Ledger::obstacle_to(const Demand& demand, const Placement& placement,
                                            const Turn& turn) const {
  const DeviceIndex device = placement.device;
  if (const auto obstacle = unusable(demand, placement)) return obstacle;
  if (is_drained_for(*demand.party, device))
    return Obstacle{Reason::no_room, Limit::drained, &tree_.machine(), placement};
  const Capacity& capacity = tree_.capacity(device);
  return find_obstacle(AccountTree::on(device), {real_account, capacity.grantable(), demand, placement},
                       demand, placement, demand.cost(placement, capacity),
                       [&](const Party& contender, const Party& owner, Limit limit) {
                         return allowance(contender, owner, device, limit, turn);
                       });
}

Ledger::Assessment Ledger::assess(const Demand& demand, const Turn& turn) const {
  Assessment result{.obstacle = {.party = &tree_.machine(), .placement = demand.placements.front()}};
  std::vector<Obstacle> obstacles;
  for (const Placement& placement : demand.placements) {
    if (const std::optional<Obstacle> obstacle = obstacle_to(demand, placement, turn)) {
      obstacles.push_back(*obstacle);
    } else {
      result.chosen.push_back(placement);
    }
  }
  const auto room = [&](DeviceIndex device) { return available(*demand.party, device, turn); };
  if (result.chosen.size() > demand.needed()) keep_best(tree_, demand, result.chosen, room);
  if (result.chosen.size() == demand.needed()) return result;

  // The obstacle to tell of is where it holds a device back, or else where it comes closest.
  const DeviceSet held = turn.rank.ticket != 0 ? holds_.held_by(turn.rank.ticket) : DeviceSet();
  result.obstacle =
      obstacles.size() == 1 ? obstacles.front() : std::ranges::max(obstacles, {}, [&](const Obstacle& each) {
        const DeviceIndex device = each.placement.device;
        return std::tuple(held.contains(device), each.limit != Limit::drained, room(device));
      });
  // A demand for several devices also queues at those that have room, or others could fill them in turn for
  // ever. But while a quota or a drain leaves it too few it queues only there, and keeps nobody else waiting.
  const auto is_quota = [](const Obstacle& obstacle) {
    return obstacle.party->scope != Scope::machine || obstacle.limit == Limit::drained;
  };
  const bool on_own_quota =
      demand.placements.size() - std::ranges::count_if(obstacles, is_quota) < demand.needed();
  for (const Obstacle& obstacle : obstacles) {
    if (!on_own_quota || is_quota(obstacle))
      result.queues.emplace_back(*obstacle.party, obstacle.placement.device, obstacle.limit);
  }
  for (const Placement& placement : std::exchange(result.chosen, {})) {
    if (!on_own_quota) result.queues.emplace_back(tree_.machine(), placement.device, Limit::device);
  }
  return result;
}

Grant Ledger::grant(const Demand& demand, std::span<const Placement> chosen, const Rank& rank) {
  Grant grant;
  for (const Placement& placement : chosen) {
    const DeviceIndex device = placement.device;
    // In the fair order, whoever passes nobody has had their turn before all who wait, even earlier arrivals.
    const bool passes_holder = holds_.holder_of(device).value_or(rank) < rank;
    const Ticket since = queues_.is_fair() && !passes_holder ? 0 : rank.ticket;
    const auto charge = [&](Purpose purpose, Bytes bytes) {
      return tree_.charge(demand.party, device, purpose, bytes, since);
    };
    const Account& all = tree_.machine().accounts[device];
    const Bytes before = all.charged;
    grant.charges.push_back(charge(demand.purpose, demand.cost(placement, tree_.capacity(device))));
    invariant(all.charged == before || !tree_.is_overcommitted(device),
              "a grant takes no device past its budget or its memory");
    if (placement.context_bytes != 0)
      grant.contexts.push_back(charge(Purpose::context, placement.context_bytes));
    if (demand.party->scope == Scope::job && !demand.party->is_parked)
      grant.placements.push_back(charge(Purpose::placement, 1));
  }
  return grant;
}

std::optional<Grant> Ledger::try_admit(const Demand& demand) {
  const Turn turn = turn_of(*demand.party);
  const Assessment assessment = assess(demand, turn);
  if (assessment.chosen.empty()) return std::nullopt;
  ++next_ticket_;
  return grant(demand, assessment.chosen, turn.rank);
}

Bytes Ledger::available(const Party& party, DeviceIndex device, const Turn& turn, bool with_unspent) const {
  if (is_drained_for(party, device)) return 0;
  const auto account_on = [&](const Party& owner, DeviceIndex on) {
    return with_unspent ? owner.accounts[on].without_unspent() : owner.accounts[on];
  };
  Bytes least = unlimited;
  Bytes slack = 0;  // what the floors below would absorb
  const Party* contender = &party;
  const auto limit_by = [&](const Party& owner, Limit limit, Bytes ceiling) {
    const Bytes room = std::min(saturating_sub(ceiling, account_on(owner, device).charged),
                                allowance(*contender, owner, device, limit, turn));
    least = std::min(least, saturating_add(slack, room));
  };
  for (const Party* above = &party; above != nullptr; above = above->parent.get()) {
    limit_by(*above, limit_of(*above), above->accounts[device].ceiling);
    if (above->total_limit != unlimited)
      limit_by(*above, Limit::total, left_of_total(account_on, *above, device));
    slack += account_on(*above, device).slack();
    if (above->scope <= Scope::job) contender = above;
    for (const PartyRef& group : above->groups)
      limit_by(*group, limit_of(*group), group->accounts[device].ceiling);
  }
  limit_by(tree_.machine(), Limit::memory, tree_.capacity(device).grantable());
  return least;
}

std::optional<Refusal> Ledger::drop_impossible(Demand& demand, const Turn& turn) const {
  const Forecast emptied(tree_);
  const auto obstacle_in = [&](const Demand& tried, const Placement& placement) {
    const std::optional<Obstacle> obstacle = unusable(tried, placement);
    return obstacle ? obstacle : emptied.obstacle(tried, placement);
  };
  const auto can_fit = [&](const Demand& tried) {
    return tried.is_met([&](const Placement& placement) { return !obstacle_in(tried, placement); });
  };
  if (can_fit(demand)) {
    if (demand.placements.size() > demand.needed()) {
      const Demand whole = demand;
      std::erase_if(demand.placements,
                    [&](const Placement& each) { return obstacle_in(whole, each).has_value(); });
    }
    return std::nullopt;
  }

  // The tightest limit is the one that a byte more than the largest possible size runs into. Bisecting finds
  // that size whatever the limits, floors and rounding are.
  Demand smaller = demand;
  const auto capped = [&](Bytes size) -> const Demand& {
    for (Placement& each : smaller.placements) each.size = std::min(size, demand.on(each.device).size);
    return smaller;
  };
  Bytes fits = 0;
  Bytes too_large = std::ranges::max(demand.placements, {}, &Placement::size).size;
  while (too_large - fits > 1) {
    const Bytes middle = fits + (too_large - fits) / 2;
    (can_fit(capped(middle)) ? fits : too_large) = middle;
  }
  std::optional<Obstacle> tightest;
  for (const Placement& placement : demand.placements) {
    // Where it has a choice, a device that could not even take the largest size is not the one to name.
    const bool could_take_largest = !obstacle_in(capped(fits), smaller.on(placement.device));
    const std::optional<Obstacle> obstacle = obstacle_in(capped(too_large), smaller.on(placement.device));
    if (!obstacle || (tightest && !could_take_largest)) continue;
    tightest = Obstacle{Reason::never_fits, obstacle->limit, obstacle->party, placement};
    if (could_take_largest) break;
  }
  invariant(tightest.has_value(), "what cannot fit meets a limit");
  Refusal never = refusal(demand, tightest.value_or(Obstacle()), Reason::never_fits, turn);
  never.largest_bytes = fits;
  return never;
}

Refusal Ledger::refusal(const Demand& demand, Obstacle obstacle, Reason reason, const Turn& turn) const {
  obstacle.reason = reason;
  return explain(tree_, demand, obstacle, available(*demand.party, obstacle.placement.device, turn));
}

Refusal Ledger::why_not(const Demand& demand) const {
  const Turn turn = turn_of(*demand.party);
  Demand possible = demand;
  if (std::optional<Refusal> never = drop_impossible(possible, turn)) return std::move(*never);
  // Where both a lack of room and a queue are in the way, the first is the more useful to name.
  Assessment assessment = assess(possible, {});
  if (!assessment.chosen.empty()) assessment = assess(possible, turn);
  return refusal(demand, assessment.obstacle, assessment.obstacle.reason, turn);
}

}  // namespace gb
