// The ledger's choice of what to spill.
#include "daemon/ledger/ledger.hpp"

namespace gb {
namespace {

// The books of one device, as they would be without some charges.
class Sketch {
 public:
  explicit Sketch(DeviceIndex device) : device_(device) {}

  Account& operator()(const Party& party) {
    return accounts_.try_emplace(&party, party.accounts[device_]).first->second;
  }

  void take_off(const Charge& charge) { add(charge, -charge.bytes()); }
  void put_back(const Charge& charge) { add(charge, charge.bytes()); }

  // By how much the option would pass its ceilings, all added up.
  Bytes excess(const Card& card, const Ask& ask, const Option& option) {
    Bytes total = 0;
    trace(*this, *ask.party, ask.column(), ask.cost(option, card),
          [&](const Party& party, const Account& before, const Account& after) {
            const Bytes memory = party.scope == Scope::machine
                                     ? saturating_sub(card.grantable(), option.context_bytes)
                                     : unlimited;
            if (after.charged > before.charged)
              total = saturating_add(total, saturating_sub(after.charged, std::min(after.ceiling, memory)));
            return true;
          });
    return total;
  }

 private:
  void add(const Charge& charge, Bytes amount) {
    trace(*this, *charge.party(), Column::charged, amount,
          [](Party&, Account& account, const Account& after) {
            account = after;
            return true;
          });
  }

  DeviceIndex device_;
  std::map<const Party*, Account> accounts_;
};

}  // namespace

std::optional<Ledger::Victims> Ledger::plan_spill(const Ask& ask, const Option& option, Ticket ticket,
                                                  const SpillArea& area) const {
  const Card& card = books_.card(option.device);
  if (ask.one_buffer && option.size > card.info.max_alloc_bytes) return std::nullopt;
  Sketch sketch(option.device);
  Victims victims;
  Bytes room = area.room;
  Bytes excess = sketch.excess(card, ask, option);
  for (const auto& [candidate, size] : area.candidates) {
    if (excess == 0) break;
    if (size > room) continue;
    sketch.take_off(*candidate);
    // One that is under somebody else's reservation, or another limit, frees nothing that helps.
    if (const Bytes left = sketch.excess(card, ask, option); left < excess) {
      excess = left;
      room -= size;
      victims.push_back(candidate);
    } else {
      sketch.put_back(*candidate);
    }
  }
  const auto yields = [&](const Party& contender, const Party& party, Limit limit) {
    // A job whose last holdings were spilled would be a newcomer, and its bytes would go to the queue.
    const Party& afterwards = sketch(contender).weight() != 0 ? contender : books_.machine();
    return must_yield(afterwards, {party, option.device, limit}, ticket);
  };
  const auto is_enough = [&] { return !find_obstacle(sketch, card, ask, option, yields); };
  if (!is_enough()) return std::nullopt;

  // A large victim may have made earlier, small ones needless.
  for (std::size_t i = victims.size(); i-- != 0;) {
    sketch.put_back(*victims[i]);
    if (is_enough()) {
      victims.erase(victims.begin() + static_cast<std::ptrdiff_t>(i));
    } else {
      sketch.take_off(*victims[i]);
    }
  }
  return victims;
}

Ledger::Victims Ledger::plan_spill(const Ask& ask, std::optional<Ticket> ticket,
                                   const std::function<SpillArea(DeviceIndex)>& area_on) const {
  Victims chosen;
  Bytes least = unlimited;
  for (const Option& option : ask.options) {
    SpillArea area = area_on(option.device);
    std::optional<Victims> victims = plan_spill(ask, option, ticket.value_or(next_ticket_), area);
    if (!victims) {  // small buffers may have taken the area that a large one needed
      std::ranges::sort(area.candidates, std::greater{}, &SpillArea::Candidate::size);
      victims = plan_spill(ask, option, ticket.value_or(next_ticket_), area);
    }
    if (!victims && ask.on_each) return {};
    if (!victims) continue;
    Bytes moved = 0;
    for (const Charge* victim : *victims) moved += victim->bytes();
    if (ask.on_each) {
      chosen.insert(chosen.end(), victims->begin(), victims->end());
    } else if (moved < least) {
      least = moved;
      chosen = *victims;
    }
  }
  return chosen;
}

}  // namespace gb
