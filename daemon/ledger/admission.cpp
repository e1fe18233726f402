// The ledger's answers to a request as it arrives.
#include "daemon/ledger/explain.hpp"
#include "daemon/ledger/ledger.hpp"

namespace gb {
namespace {

std::optional<Obstacle> oversize(const Books& books, const Ask& ask, const Option& option) {
  if (!ask.one_buffer || option.size <= books.card(option.device).info.max_alloc_bytes) return std::nullopt;
  return Obstacle{Reason::never_fits, Limit::max_alloc, &books.machine(), option};
}

}  // namespace

Ledger::Ledger(std::span<const DeviceInfo> devices, std::function<void()> wake)
    : wake_(std::move(wake)), books_(devices, [this](const Party& party, DeviceIndex device, bool eased) {
        if (queues_.waiters().empty()) return;
        queues_.touch(party, device, eased);
        unsettle();
      }) {}

void Ledger::unsettle() {
  if (!std::exchange(unsettled_, true)) wake_();
}

// A job that held memory before the head arrived may grow past it: it has to finish to give any back.
bool Ledger::must_yield(const Party& contender, const Gate& gate, Ticket ticket) const {
  if (!queues_.any_on(gate.device)) return false;
  const std::optional<Ticket> head = queues_.head(gate);
  if (!head || *head >= ticket) return false;
  const Account& account = contender.accounts[gate.device];
  return contender.scope > Scope::job || account.weight() == 0 || account.since > *head;
}

Ledger::Assessment Ledger::assess(const Ask& ask, Ticket ticket) const {
  Assessment result;
  std::vector<Obstacle> obstacles;
  for (const Option& option : ask.options) {
    std::optional<Obstacle> obstacle = oversize(books_, ask, option);
    if (!obstacle) {
      obstacle = find_obstacle(Books::on(option.device), books_.card(option.device), ask, option,
                               [&](const Party& contender, const Party& party, Limit limit) {
                                 return must_yield(contender, {party, option.device, limit}, ticket);
                               });
    }
    if (obstacle) {
      obstacles.push_back(*obstacle);
    } else {
      result.chosen.push_back(option);
    }
  }

  const auto room = [&](const Option& option) { return available(*ask.party, option.device, ticket); };
  if (!ask.on_each && result.chosen.size() > 1) result.chosen = {std::ranges::max(result.chosen, {}, room)};
  if (ask.on_each ? obstacles.empty() : !result.chosen.empty()) return result;

  result.obstacle =
      std::ranges::max(obstacles, {}, [&](const Obstacle& obstacle) { return room(obstacle.option); });
  // A request for several devices keeps its place at those that have room, or it could lose them in turn
  // for ever; but not while its own quota is in the way.
  const auto is_quota = [](const Obstacle& obstacle) { return obstacle.party->scope != Scope::machine; };
  const bool on_own_quota = ask.on_each && std::ranges::any_of(obstacles, is_quota);
  for (const Obstacle& obstacle : obstacles) {
    if (!on_own_quota || is_quota(obstacle))
      result.gates.emplace_back(*obstacle.party, obstacle.option.device, obstacle.limit);
  }
  for (const Option& option : std::exchange(result.chosen, {})) {
    if (!on_own_quota) result.gates.emplace_back(books_.machine(), option.device, Limit::device);
  }
  return result;
}

Grant Ledger::grant(const Ask& ask, std::span<const Option> chosen, Ticket ticket) {
  Grant grant;
  for (const Option& option : chosen) {
    const Bytes cost = ask.cost(option, books_.card(option.device));
    grant.charges.push_back(books_.post(ask.party, option.device, ask.purpose, cost, ticket));
    if (option.context_bytes != 0) {
      grant.contexts.push_back(
          books_.post(ask.party, option.device, Purpose::context, option.context_bytes, ticket));
    }
  }
  return grant;
}

std::optional<Grant> Ledger::try_admit(const Ask& ask) {
  const Assessment assessment = assess(ask, next_ticket_);
  if (assessment.chosen.empty()) return std::nullopt;
  return grant(ask, assessment.chosen, next_ticket_++);
}

Bytes Ledger::available(const Party& party, DeviceIndex device, Ticket ticket) const {
  Bytes least = unlimited;
  Bytes slack = 0;  // what the floors below would absorb
  const Party* contender = &party;
  const auto limit_by = [&](const Party& owner, Bytes ceiling) {
    const bool yields = must_yield(*contender, {owner, device, limit_of(owner)}, ticket);
    const Bytes room = yields ? 0 : saturating_sub(ceiling, owner.accounts[device].charged);
    least = std::min(least, saturating_add(slack, room));
  };
  for (const Party* above = &party; above != nullptr; above = above->parent.get()) {
    limit_by(*above, above->accounts[device].ceiling);
    slack += above->accounts[device].slack();
    if (above->scope <= Scope::job) contender = above;
    for (const PartyRef& group : above->groups) limit_by(*group, group->accounts[device].ceiling);
  }
  limit_by(books_.machine(), books_.card(device).grantable());
  return least;
}

std::optional<Obstacle> Ledger::drop_hopeless(Ask& ask) const {
  Forecast emptied(books_);
  std::optional<Obstacle> closest;
  std::vector<Option> hopeful;
  const auto ceiling = [&](const Obstacle& obstacle) {
    return books_.ceiling(*ask.party, obstacle.option.device);
  };
  for (const Option& option : ask.options) {
    std::optional<Obstacle> obstacle = oversize(books_, ask, option);
    if (!obstacle) obstacle = emptied.obstacle(ask, option);
    if (!obstacle) {
      hopeful.push_back(option);
    } else if (!closest || ceiling(*obstacle) > ceiling(*closest)) {
      closest = obstacle;
    }
  }
  if (closest && (ask.on_each || hopeful.empty())) return closest;
  ask.options = std::move(hopeful);
  return std::nullopt;
}

Refusal Ledger::refusal(const Ask& ask, Obstacle obstacle, Reason reason, Ticket ticket) const {
  obstacle.reason = reason;
  return explain(books_, ask, obstacle, available(*ask.party, obstacle.option.device, ticket));
}

Refusal Ledger::why_not(const Ask& ask) const {
  Ask hopeful = ask;
  if (const auto obstacle = drop_hopeless(hopeful))
    return refusal(ask, *obstacle, Reason::never_fits, next_ticket_);
  // Lack of room says more than a queue does.
  Assessment assessment = assess(hopeful, 0);
  if (!assessment.chosen.empty()) assessment = assess(hopeful, next_ticket_);
  return refusal(ask, assessment.obstacle, assessment.obstacle.reason, next_ticket_);
}

}  // namespace gb
