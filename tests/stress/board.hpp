// The clients' own records, by which the daemon is judged. A player notes what it holds after each grant and
// before each free, so the board never shows more than is really held. No lock is shared, since players are
// stopped and killed at any instruction.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "proto/model/quantity.hpp"

namespace gb::test {

enum class Part : std::uint8_t { declarer, waiter, reserver, creator, sharer, job, hooked };
constexpr std::size_t part_count = 7;

constexpr Bytes unit_bytes = 2 * mib;
constexpr int job_floor_units = 3;
constexpr int job_limit_units = 6;
// The buffers "0", "1" and so on, which the test makes: one unit each, which starts with its number plus 1.
constexpr unsigned shared_buffer_count = 4;

struct Record {
  std::uint32_t version = 0;
  std::uint8_t used_units = 0;
  std::uint8_t floor_units = 0;
  std::uint8_t attached = 0;  // a bit for each shared buffer
  bool is_void = false;       // its player is about to be killed, and the bytes may go to others

  bool operator==(const Record&) const = default;
};
static_assert(std::atomic<Record>::is_always_lock_free);

struct Seat {
  std::atomic<Record> record;
  std::atomic<pid_t> pid;                   // 0 until the player has started
  std::atomic<bool> has_played;             // it has been granted something, or refused
  std::atomic<std::uint32_t> last_restart;  // how many there had been when it last ended a turn
  std::atomic<std::uint32_t> still_since;   // the last pause that it has joined

  void amend(auto change) {
    Record before = record;
    Record after;
    do {
      after = before;
      change(after);
      after.version = before.version + 1;
    } while (!record.compare_exchange_weak(before, after));
  }
};

struct Board {
  std::array<Seat, 64> seats;

  // From the test.
  std::atomic<unsigned> appetite;  // how many things a player holds at most
  std::atomic<std::uint32_t> restarts;
  std::atomic<std::uint32_t> pause;  // unless it is 0, players keep what they have and do nothing

  // From the players.
  std::atomic<Bytes> most_bytes;
  std::atomic<std::uint64_t> turns;
  std::atomic<std::uint64_t> refusals;
  std::array<std::atomic<std::uint64_t>, part_count> grants;

  // Counts only the records that are the same in two passes: those all stood at one instant between the two.
  [[nodiscard]] Bytes held_bytes() const {
    std::array<Record, std::tuple_size_v<decltype(seats)>> first;
    std::ranges::transform(seats, first.begin(), [](const Seat& seat) { return seat.record.load(); });
    Bytes units = 0;
    unsigned attached = 0;
    for (std::size_t i = 0; i < seats.size(); ++i) {
      const Record record = seats.at(i).record;
      if (record != first.at(i) || record.is_void) continue;
      units += std::max(record.used_units, record.floor_units);
      attached |= record.attached;
    }
    return (units + std::popcount(attached)) * unit_bytes;
  }

  void judge() {
    const Bytes held = held_bytes();
    for (Bytes most = most_bytes; held > most && !most_bytes.compare_exchange_weak(most, held);) {
    }
  }
};

}  // namespace gb::test
