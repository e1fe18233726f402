// stress-player BOARD SEAT PART SEED: takes and frees memory at random until its input closes, and notes on
// the board what it holds. A refusal is part of the game; anything else that goes wrong ends it with
// status 1.
#include <poll.h>

#include <future>
#include <gpubudget/gpubudget.hpp>
#include <iostream>
#include <list>
#include <random>

#include "kernels/opencl/context.hpp"
#include "kernels/opencl/discovery.hpp"
#include "tests/stress/board.hpp"
#include "tests/stress/shared_file.hpp"

namespace gb::test {
namespace {

void require(bool condition, const std::string& otherwise) {
  if (!condition) throw std::logic_error(otherwise);
}

// False once the test has gone.
bool rest(int time_ms) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, time_ms) <= 0;
}

void check_stamp(const gpubudget::Buffer& buffer, std::uint64_t expected) {
  std::uint64_t stamp = 0;
  buffer.read(0, &stamp, sizeof stamp);
  require(stamp == expected, "a buffer holds " + std::to_string(stamp) + ", not " + std::to_string(expected));
}

// Something that was granted. It is on the board for a little less than its life.
class Holding {
 public:
  Holding(Board& board, Seat& seat, Record amount, std::shared_ptr<void> thing)
      : seat_(&seat), amount_(amount), thing_(std::move(thing)) {
    note(1);
    board.judge();
  }
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() { note(-1); }

  std::function<void()> inspect = [] {};

 private:
  void note(int sign) const {
    seat_->amend([&](Record& record) {
      record.used_units = static_cast<std::uint8_t>(record.used_units + sign * amount_.used_units);
      record.floor_units = static_cast<std::uint8_t>(record.floor_units + sign * amount_.floor_units);
      record.attached ^= amount_.attached;
    });
  }

  Seat* seat_;
  Record amount_;
  std::shared_ptr<void> thing_;
};

// What one thread holds and does.
class Hand {
 public:
  Hand(Board& board, Seat& seat, Part part, std::uint64_t seed)
      : board_(&board), seat_(&seat), part_(part), random_(seed) {}

  unsigned below(unsigned bound) { return static_cast<unsigned>(random_() % bound); }
  void drop_all() { holdings_.clear(); }

  void play(const gpubudget::Client& client) {
    if (gives_back()) return;
    switch (part_) {
      case Part::reserver:
        return seat_->record.load().floor_units == 0 ? reserve(client) : declare(client);
      case Part::creator:
        return below(4) == 0 ? use_plain_buffer(client) : create(client);
      case Part::sharer:
        return attach_shared(client);
      default:
        return declare(client);
    }
  }

  void play(const cl::Context& context) {
    if (gives_back()) return;
    const std::uint8_t units = some_units();
    cl_int status = CL_SUCCESS;
    cl::Memory memory(clCreateBuffer(context.get(), CL_MEM_READ_WRITE, units * unit_bytes, nullptr, &status));
    if (!count(status != CL_MEM_OBJECT_ALLOCATION_FAILURE)) return;
    cl::check(status, "clCreateBuffer");
    hold({.used_units = units}, std::move(memory));
  }

 private:
  std::uint8_t some_units() { return static_cast<std::uint8_t>(1 + below(3)); }

  gpubudget::Request request(const gpubudget::Client& client, unsigned units) {
    gpubudget::Request request(units * unit_bytes);
    if (below(8) != 0) request.on(client.devices().at(0).index);
    if (part_ == Part::waiter || below(8) == 0) request.wait(std::chrono::milliseconds(below(50)));
    return request;
  }

  bool gives_back() {
    if (holdings_.size() <= below(board_->appetite)) return false;
    const auto chosen = std::next(holdings_.begin(), below(static_cast<unsigned>(holdings_.size())));
    chosen->inspect();
    holdings_.erase(chosen);
    return true;
  }

  bool count(const auto& was_granted) {
    ++(was_granted ? board_->grants.at(static_cast<std::size_t>(part_)) : board_->refusals);
    seat_->has_played = true;
    return static_cast<bool>(was_granted);
  }

  template <class Thing>
  Thing& hold(Record amount, Thing thing) {
    const auto held = std::make_shared<Thing>(std::move(thing));
    holdings_.emplace_back(*board_, *seat_, amount, held);
    require(part_ < Part::job || seat_->record.load().used_units <= job_limit_units,
            "a job passed its limit");
    return *held;
  }

  void declare(const gpubudget::Client& client) {
    const std::uint8_t units = some_units();
    const Record before = seat_->record;
    auto claim = client.declare(request(client, units));
    if (count(claim)) {
      hold({.used_units = units}, std::move(claim).value());
    } else {
      require(before.used_units + units > before.floor_units, "reserved, yet " + claim.refusal().message);
    }
  }

  void reserve(const gpubudget::Client& client) {
    const auto units = static_cast<std::uint8_t>(2 + below(4));
    if (auto claim = client.reserve(request(client, units)); count(claim))
      hold({.floor_units = units}, std::move(claim).value());
  }

  void create(const gpubudget::Client& client) {
    auto made = client.create(request(client, 1), "", GPUBUDGET_BUFFER_ATTACHABLE);
    if (!count(made)) return;
    if (below(2) == 0) {
      hold({.used_units = 1}, made->attach().value());  // which outlives the handle
      return;
    }
    const gpubudget::Buffer& buffer = hold({.used_units = 1}, std::move(made).value());
    const std::uint64_t stamp = random_();
    check_stamp(buffer, 0);
    buffer.write(0, &stamp, sizeof stamp);
    holdings_.back().inspect = [&buffer, stamp] { check_stamp(buffer, stamp); };
  }

  // It is not noted, since its memory goes with the daemon.
  void use_plain_buffer(const gpubudget::Client& client) {
    try {
      if (auto made = client.create(request(client, 1)); count(made)) check_stamp(made.value(), 0);
    } catch (const gpubudget::Error& error) {
      if (error.status() != GPUBUDGET_LOST) throw;
    }
  }

  void attach_shared(const gpubudget::Client& client) {
    const unsigned number = below(shared_buffer_count);
    const auto bit = static_cast<std::uint8_t>(1U << number);
    const gpubudget::Buffer buffer = client.open(std::to_string(number));
    check_stamp(buffer, number + 1);
    // Sparingly, so that they are often free to be spilled.
    if (seat_->record.load().attached != 0 || below(4) != 0) return;
    if (auto attachment = buffer.attach(); count(attachment))
      hold({.attached = bit}, std::move(attachment).value());
  }

  Board* board_;
  Seat* seat_;
  Part part_;
  std::mt19937_64 random_;
  std::list<Holding> holdings_;
};

class Player {
 public:
  Player(Board& board, Seat& seat, Part part, std::uint64_t seed)
      : board_(&board),
        seat_(&seat),
        part_(part),
        left_(board, seat, part, seed),
        right_(board, seat, part, ~seed) {}

  void play() {
    std::optional<Holding> floor;
    if (part_ >= Part::job) floor.emplace(*board_, *seat_, Record{.floor_units = job_floor_units}, nullptr);
    if (part_ == Part::hooked) context_.emplace(cl::discover().ids.at(0));
    seat_->pid = getpid();
    while (rest(right_.below(2) == 0 ? 0 : static_cast<int>(right_.below(80)))) {
      if (const std::uint32_t pause = board_->pause; pause != 0) {
        seat_->still_since = pause;
      } else {
        take_turn();
        ++board_->turns;
        seat_->last_restart = board_->restarts.load();
      }
    }
  }

 private:
  void take_turn() {
    if (context_) return right_.play(*context_);
    if (!client_) return connect();
    if (right_.below(100) == 0) {
      left_.drop_all();
      right_.drop_all();
      return client_.reset();
    }
    if (part_ > Part::waiter) return right_.play(*client_);
    std::future<void> meanwhile = std::async(std::launch::async, [&] { left_.play(*client_); });
    right_.play(*client_);
    meanwhile.get();
  }

  // Outside a job, a program that has yet to connect does not wait for a daemon.
  void connect() {
    try {
      client_.emplace();
    } catch (const gpubudget::Error& error) {
      if (error.status() != GPUBUDGET_NO_DAEMON || part_ == Part::job) throw;
    }
  }

  Board* board_;
  Seat* seat_;
  Part part_;
  std::optional<cl::Context> context_;
  std::optional<gpubudget::Client> client_;
  Hand left_;
  Hand right_;
};

}  // namespace
}  // namespace gb::test

int main(int argc, char** argv) try {
  using gb::test::Board;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const gb::test::SharedFile<Board> board(words.at(0));
  gb::test::Player(*board, board->seats.at(std::stoul(words.at(1))),
                   static_cast<gb::test::Part>(std::stoul(words.at(2))), std::stoull(words.at(3)))
      .play();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "unexpected: " << error.what() << '\n';
  return 1;
}
