// A request to the ledger, what stands in its way, and the one rule that says whether it fits.
#pragma once

#include <optional>

#include "daemon/ledger/books.hpp"
#include "proto/model/refusal.hpp"

namespace gb {

struct Option {
  DeviceIndex device = 0;
  Bytes size = 0;
  Bytes context_bytes = 0;  // what its context will take from the device on top
  Bytes granule = 1;        // what the size is rounded up to, before the device's own rounding
};

struct Ask {
  PartyRef party;
  Purpose purpose = Purpose::use;
  std::vector<Option> options;  // at least one
  bool on_each = false;         // all of the options, and not the one with the most available
  bool one_buffer = false;

  [[nodiscard]] Column column() const {
    return purpose == Purpose::reservation ? Column::floor : Column::charged;
  }

  [[nodiscard]] DeviceSet devices() const {
    DeviceSet all;
    for (const Option& option : options) all.insert(option.device);
    return all;
  }

  // Capped far above any device, so that no sum of charges can wrap.
  [[nodiscard]] Bytes cost(const Option& option, const Card& card) const {
    return std::min(
        purpose == Purpose::use ? card.info.cost(round_up(option.size, option.granule)) : option.size,
        Bytes{1} << 61U);
  }
};

struct Grant {
  std::vector<Charge> charges;   // one for each device
  std::vector<Charge> contexts;  // likewise, where a context was set aside
};

struct Obstacle {
  Reason reason = Reason::no_room;
  Limit limit = Limit::device;
  Party* party = nullptr;  // whose limit
  Option option;
};

inline Limit limit_of(const Party& party) {
  switch (party.scope) {
    case Scope::machine:
      return Limit::device;
    case Scope::group:
      return Limit::group;
    case Scope::user:
      return Limit::user;
    default:
      return Limit::job;
  }
}

// The lowest limit that keeps an option from being granted. Only an account that would grow can
// object, so a reservation is honoured whatever has happened above it since.
// must_yield(contender, party, limit) says whether earlier requests have first call on that limit; the
// contender is the job or process that competes for it.
template <class Accounts, class MustYield>
std::optional<Obstacle> find_obstacle(Accounts&& accounts, const Card& card, const Ask& ask,
                                      const Option& option, MustYield&& must_yield) {
  std::optional<Obstacle> found;
  Party* contender = ask.party.get();
  const auto passes = [&](Party& party, Limit limit, bool fits) {
    if (fits && !must_yield(*contender, party, limit)) return true;
    found = {fits ? Reason::behind_queue : Reason::no_room, limit, &party, option};
    return false;
  };
  trace(accounts, *ask.party, ask.column(), ask.cost(option, card),
        [&](Party& party, const Account& before, const Account& after) {
          if (after.charged > before.charged || after.floor > before.floor) {
            const bool grows = after.weight() > before.weight() || after.charged > before.charged;
            const Bytes wanted = after.floor > before.floor ? after.floor : after.charged;
            if (party.scope == Scope::machine && wanted <= after.ceiling &&
                wanted + option.context_bytes > card.grantable()) {
              return passes(party, Limit::memory, false);
            }
            if (grows && !passes(party, limit_of(party), wanted <= after.ceiling)) return false;
          }
          if (party.scope == Scope::user && after.promised > before.promised) {
            return passes(party, Limit::max_reserve, after.promised <= after.max_reserve);
          }
          if (party.scope <= Scope::job) contender = &party;
          return true;
        });
  return found;
}

constexpr auto ignoring_queues = [](const Party&, const Party&, Limit) { return false; };

}  // namespace gb
