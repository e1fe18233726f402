#include "client/slurm/gres_detail.hpp"

#include <vector>

#include "proto/model/device.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb::slurm {
namespace {

constexpr std::string_view index_prefix = "IDX:";

// A comma inside parentheses does not end an entry.
std::vector<std::string_view> split_entries(std::string_view text) {
  std::vector<std::string_view> entries;
  std::size_t start = 0;
  bool is_inside = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '(' || text[at] == ')') is_inside = text[at] == '(';
    if (text[at] != ',' || is_inside) continue;
    entries.push_back(text.substr(start, at - start));
    start = at + 1;
  }
  entries.push_back(text.substr(start));
  return entries;
}

std::uint64_t number_in(std::string_view text) {
  if (const auto number = parse_number<std::uint64_t>(text)) return *number;
  throw Error(Cause::invalid, quote(text) + " is not a number");
}

// From a list such as "0-1,3".
std::vector<std::size_t> indexes_in(std::string_view list) {
  std::vector<std::size_t> indexes;
  if (list.empty()) return indexes;
  for (const std::string_view range : split(list, ',')) {
    const std::size_t dash = range.find('-');
    const std::size_t first = number_in(range.substr(0, dash));
    const std::size_t last = dash == std::string_view::npos ? first : number_in(range.substr(dash + 1));
    if (first > last || last >= max_devices)
      throw Error(Cause::invalid, quote(range) + " is not a range of cards");
    for (std::size_t index = first; index <= last; ++index) indexes.push_back(index);
  }
  return indexes;
}

void add_shards(CardShares& shares, std::size_t card, Bytes count) {
  if (count != 0) shares[card] = saturating_add(shares[card], count);
}

void add_shards_by_card(CardShares& shares, std::string_view list, Bytes count) {
  Bytes total = 0;
  std::size_t card = 0;
  for (const std::string_view fraction : split(list, ',')) {
    const Bytes taken = number_in(fraction.substr(0, fraction.find('/')));
    add_shards(shares, card++, taken);
    total = saturating_add(total, taken);
  }
  if (total != count) throw Error(Cause::invalid, "the cards' shards do not add up to the total");
}

void add_entry(CardShares& shares, std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find_first_of(":("));
  if (name != "gpu" && name != "shard") return;
  const std::size_t open = entry.find('(');
  if (open == std::string_view::npos || !entry.ends_with(')') || entry.substr(open).starts_with("(CNT:"))
    throw Error(Cause::invalid, "it names no card; each line of gres.conf needs a File");
  const std::string_view head = entry.substr(0, open);
  const std::string_view inside = entry.substr(open + 1, entry.size() - open - 2);
  const Bytes count = number_in(head.substr(head.rfind(':') + 1));

  if (!inside.starts_with(index_prefix)) {
    if (name == "gpu") throw Error(Cause::invalid, "it has no list of cards");
    return add_shards_by_card(shares, inside, count);
  }
  const std::vector<std::size_t> cards = indexes_in(inside.substr(index_prefix.size()));
  if (name == "gpu") {
    for (const std::size_t card : cards) shares[card] = whole_card;
  } else if (cards.size() == 1) {
    add_shards(shares, cards.front(), count);
  } else if (count != 0) {
    throw Error(Cause::invalid, "it does not say how many shards are on which card");
  }
}

}  // namespace

CardShares parse_gres_detail(std::string_view text) {
  CardShares shares;
  for (const std::string_view entry : split_entries(text)) {
    try {
      add_entry(shares, entry);
    } catch (const Error& error) {
      throw Error(Cause::invalid, "cannot read Slurm's allocation " + quote(entry) + ": " + error.what());
    }
  }
  return shares;
}

std::size_t count_gpus(std::string_view node_gres) {
  std::size_t count = 0;
  for (const std::string_view entry : split_entries(node_gres)) {
    const std::string_view head = entry.substr(0, entry.find('('));
    if (head.substr(0, head.find(':')) != "gpu") continue;
    count += parse_number<std::size_t>(head.substr(head.rfind(':') + 1)).value_or(1);
  }
  return count;
}

}  // namespace gb::slurm
