#include "daemon/ledger/waiting_holders.hpp"

namespace gb {
namespace {

const Party& outermost_job(const Party& party) {
  return party.is_outermost_job() ? party : outermost_job(*party.parent);
}

bool has_guarantee_or_memory(const Party& job) {
  return std::ranges::any_of(job.accounts, &Account::weight) ||
         std::ranges::any_of(job.parent->accounts, &Account::floor);
}

}  // namespace

void WaitingHolders::add(Ticket ticket) {
  Party& asker = *queues_->waiters().at(ticket).demand.party;
  WaitingJob& job = jobs_[&outermost_job(asker)];
  std::set<Ticket>& tickets = job.askers[&asker];
  tickets.insert(ticket);
  if (job.holds && tickets.size() == 1) {
    frozen_.freeze(asker);
    enter(ticket);
  } else if (job.holds && ticket == *tickets.begin()) {  // a review adds them in the order of service
    unindex(*std::next(tickets.begin()));
    enter(ticket);
  } else if (has_guarantee_or_memory(outermost_job(asker)) || Forecast::holds_anything(asker)) {
    mark_holding(job);
  }
}

void WaitingHolders::remove(Ticket ticket) {
  Party& asker = *queues_->waiters().at(ticket).demand.party;
  const auto job = jobs_.find(&outermost_job(asker));
  auto& [askers, holds] = job->second;
  std::set<Ticket>& tickets = askers.at(&asker);
  tickets.erase(ticket);
  if (indexed_.contains(ticket)) {
    unindex(ticket);
    tickets.empty() ? frozen_.thaw(asker) : enter(*tickets.begin());
  }
  if (tickets.empty()) askers.erase(&asker);
  if (askers.empty()) jobs_.erase(job);
}

void WaitingHolders::mark_holding(WaitingJob& job) {
  if (std::exchange(job.holds, true)) return;
  for (const auto& [asker, tickets] : job.askers) {
    frozen_.freeze(*asker);
    enter(*tickets.begin());
  }
}

void WaitingHolders::follow(Party& party, DeviceIndex device) {
  const auto job = party.scope <= Scope::job ? jobs_.find(&outermost_job(party)) : jobs_.end();
  if (job == jobs_.end()) {
    if (frozen_.follow(party, device)) may_be_deadlocked = true;  // it is stalled
    return;
  }
  const Account& account = party.accounts[device];
  if (account.weight() != 0 || account.overhead != 0) mark_holding(job->second);
  if (!frozen_.follow(party, device)) return;
  may_be_deadlocked = true;
  for (const auto& [asker, tickets] : job->second.askers) reindex(*tickets.begin());
}

void WaitingHolders::set_stalls(std::vector<Stall> stalls) {
  for (const Stall& stall : stalls_) {
    for (const PartyRef& process : stall.processes) frozen_.thaw(*process);
  }
  stalls_ = std::move(stalls);
  for (const Stall& stall : stalls_) {
    for (const PartyRef& process : stall.processes) frozen_.freeze(*process);
  }
  may_be_deadlocked = true;
}

void WaitingHolders::enter(Ticket ticket) {
  index(ticket);
  may_be_deadlocked = may_be_deadlocked || !frozen_.fits(queues_->waiters().at(ticket).demand);
}

void WaitingHolders::reindex(Ticket ticket) {
  if (!indexed_.contains(ticket)) return;
  unindex(ticket);
  index(ticket);
}

// The bucket is that of the lowest party which has a floor or is in the waiter's way, else of its user.
void WaitingHolders::index(Ticket ticket) {
  const Waiter& waiter = queues_->waiters().at(ticket);
  const Demand& demand = waiter.demand;
  const bool is_group_in_the_way =
      waiter.obstacle.limit == Limit::group || waiter.obstacle.limit == Limit::member;
  for (const Placement& placement : demand.placements) {
    const DeviceIndex device = placement.device;
    const auto is_in_the_way = [&](const Party& party) {
      return &party == waiter.obstacle.party || (is_group_in_the_way && party.is_outermost_job());
    };
    const Party* party = demand.party.get();
    while (party->scope != Scope::user && party->accounts[device].floor == 0 && !is_in_the_way(*party))
      party = party->parent.get();
    // A reservation covers what its party has allocated already, and needs room only for the rest.
    const Bytes covered = demand.column() == Column::floor ? demand.party->accounts[device].charged : 0;
    const Bytes size = saturating_sub(demand.cost(placement, tree_->capacity(device)), covered);
    by_size_[{party, device}].emplace(size, ticket);
    indexed_[ticket].emplace_back(Bucket{party, device}, size);
  }
}

void WaitingHolders::unindex(Ticket ticket) {
  const auto entries = indexed_.extract(ticket);
  for (const auto& [key, size] : entries.mapped()) {
    const auto bucket = by_size_.find(key);
    bucket->second.erase({size, ticket});
    if (bucket->second.empty()) by_size_.erase(bucket);
  }
}

std::vector<Ticket> WaitingHolders::that_may_fit(
    const std::function<Bytes(const Party&, DeviceIndex)>& room_for) const {
  std::vector<Ticket> tickets;
  for (const auto& [key, bucket] : by_size_) {
    const Bytes room = room_for(*key.first, key.second);
    for (auto next = bucket.begin(); next != bucket.end() && next->first <= room; ++next)
      tickets.push_back(next->second);
  }
  std::ranges::sort(tickets);
  tickets.erase(std::ranges::unique(tickets).begin(), tickets.end());
  return tickets;
}

std::vector<Ticket> WaitingHolders::all() const {
  std::vector<Ticket> tickets;
  tickets.reserve(indexed_.size());
  for (const auto& [ticket, entries] : indexed_) tickets.push_back(ticket);
  return tickets;
}

}  // namespace gb
