#include "daemon/ledger/forecast.hpp"

namespace gb {

auto Forecast::on(DeviceIndex device) {
  return [this, device](const Party& party) -> Account& {
    const Account& real = party.accounts[device];
    const Account emptied{.ceiling = real.ceiling,
                          .max_reserve = real.max_reserve,
                          .floor = party.scope == Scope::user ? real.floor : 0,
                          .charged = party.scope == Scope::machine ? books_->card(device).guaranteed : 0};
    return accounts_.try_emplace({&party, device}, emptied).first->second;
  };
}

bool Forecast::keep_holdings(Party& party) {
  bool holds = false;
  for (Party* above = &party; above->scope <= Scope::job; above = above->parent.get()) {
    const bool first_time = kept_.insert(above).second;
    for (const DeviceIndex device : books_->devices()) {
      const auto keep = [&](Column column, Bytes bytes) {
        holds = holds || bytes != 0;
        if (bytes == 0 || !first_time) return;
        trace(on(device), *above, column, bytes, [](Party&, Account& account, const Account& after) {
          account = after;
          return true;
        });
      };
      keep(Column::floor, above->accounts[device].floor);
      if (above->scope == Scope::process) keep(Column::charged, above->accounts[device].charged);
      holds = holds || above->accounts[device].overhead != 0;
      if (first_time) overheads_[device] += above->accounts[device].overhead;
    }
  }
  return holds;
}

std::optional<Obstacle> Forecast::obstacle(const Ask& ask, const Option& option) {
  const Card& real = books_->card(option.device);
  const Card emptied{.info = {.cost_rule = real.info.cost_rule},
                     .usable = real.usable,
                     .unmanaged = real.permanent + overheads_[option.device]};
  return find_obstacle(on(option.device), emptied, ask, option, ignoring_queues);
}

bool Forecast::fits(const Ask& ask) {
  const auto is_clear = [&](const Option& option) { return !obstacle(ask, option); };
  return ask.on_each ? std::ranges::all_of(ask.options, is_clear)
                     : std::ranges::any_of(ask.options, is_clear);
}

}  // namespace gb
