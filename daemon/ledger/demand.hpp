// What a request asks of the ledger, what stands in its way, and the one rule that says whether it fits.
#pragma once

#include <optional>

#include "daemon/ledger/account_tree.hpp"
#include "proto/model/refusal.hpp"

namespace gb {

// A demand's size on one of the devices where it could go.
struct Placement {
  DeviceIndex device = 0;
  Bytes size = 0;
  Bytes context_bytes = 0;  // what the asker's driver context will take from the device on top
  Bytes granule = 1;        // what the size is rounded up to, before the device's own rounding
};

struct Demand {
  PartyRef party;
  Purpose purpose = Purpose::use;
  std::vector<Placement> placements;  // at least one
  bool on_each = false;               // all of the placements, and not the one with the most available
  bool one_buffer = false;            // the driver's single-buffer limit applies

  [[nodiscard]] Column column() const {
    return purpose == Purpose::reservation ? Column::floor : Column::charged;
  }

  [[nodiscard]] DeviceSet devices() const {
    DeviceSet all;
    for (const Placement& placement : placements) all.insert(placement.device);
    return all;
  }

  // Whether the placements that pass this test are enough for the demand.
  [[nodiscard]] bool is_met(auto&& test) const {
    return on_each ? std::ranges::all_of(placements, test) : std::ranges::any_of(placements, test);
  }

  // Capped far above any device, so that no sum of charges can wrap.
  [[nodiscard]] Bytes cost(const Placement& placement, const Capacity& capacity) const {
    return std::min(purpose == Purpose::use ? capacity.info.cost(round_up(placement.size, placement.granule))
                                            : placement.size,
                    Bytes{1} << 61U);
  }
};

struct Grant {
  std::vector<Charge> charges;   // one for each device
  std::vector<Charge> contexts;  // likewise, where room for a context was set aside
};

struct Obstacle {
  Reason reason = Reason::no_room;
  Limit limit = Limit::device;
  Party* party = nullptr;  // whose limit
  Placement placement;
};

inline Limit limit_of(const Party& party) {
  constexpr std::array by_scope{Limit::job, Limit::job, Limit::user, Limit::group, Limit::device};
  return by_scope.at(static_cast<std::size_t>(party.scope));
}

// The lowest limit that keeps a placement from being granted. Only an account that would grow can object, so
// a reservation is honoured whatever has happened above it since.
// must_yield(contender, party, limit) says whether earlier requests have first call on that party's limit.
// The contender is the job or process that competes for it: the highest one below the party.
template <class AccountOf, class MustYield>
std::optional<Obstacle> find_obstacle(AccountOf&& account_of, Bytes grantable, const Demand& demand,
                                      const Placement& placement, Bytes cost, MustYield&& must_yield) {
  std::optional<Obstacle> found;
  Party* contender = demand.party.get();
  const auto passes = [&](Party& party, Limit limit, bool fits) {
    if (fits && !must_yield(*contender, party, limit)) return true;
    found = {fits ? Reason::behind_queue : Reason::no_room, limit, &party, placement};
    return false;
  };
  propagate(account_of, *demand.party, demand.column(), cost,
            [&](Party& party, const Account& before, const Account& after) {
              if (after.charged > before.charged || after.floor > before.floor) {
                const bool grows = after.weight() > before.weight() || after.charged > before.charged;
                const Bytes wanted = after.floor > before.floor ? after.floor : after.charged;
                if (party.scope == Scope::machine && wanted <= after.ceiling &&
                    wanted + placement.context_bytes > grantable) {
                  return passes(party, Limit::memory, false);
                }
                if (grows && !passes(party, limit_of(party), wanted <= after.ceiling)) return false;
              }
              if (party.scope == Scope::user && after.promised > before.promised)
                return passes(party, Limit::max_reserve, after.promised <= after.max_reserve);
              if (party.scope <= Scope::job) contender = &party;
              return true;
            });
  return found;
}

constexpr auto ignoring_queues = [](const Party&, const Party&, Limit) { return false; };

}  // namespace gb
