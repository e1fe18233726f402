// Moves buffers between the device and the host. The plan comes first, and is all or nothing; the victims'
// bytes count as free only once they have been copied; and a buffer that is pinned never moves.
#pragma once

#include "daemon/buffers/store.hpp"
#include "daemon/ledger/ledger.hpp"

namespace gb {

class Residency {
 public:
  using Admit = std::function<Task<Verdict<Grant>>(const Ask&)>;

  Residency(asio::io_context& io, const Ledger& ledger, Store& store)
      : io_(&io), ledger_(&ledger), store_(&store) {}

  // How much may be spilled from a device.
  void set_limit(DeviceIndex device, Bytes bytes) { limits_.at(device) = bytes; }
  [[nodiscard]] Bytes limit(DeviceIndex device) const { return limits_.at(device); }
  [[nodiscard]] Bytes spilled_bytes(DeviceIndex device) const;
  // What is moving gives up at its next chunk.
  void stop() { stopped_ = true; }

  // Spills until `try_now` grants. It is called at once after the bytes are refunded, so nobody slips in.
  Task<std::optional<Grant>> make_room(const Ask& ask, std::function<std::optional<Grant>()> try_now);
  // The same for the heads of the queues, which the ledger then serves. Frees and detaches can bring it in
  // reach.
  Task<> relieve_waiters();
  // Whether it is the spill area that keeps this from being granted.
  [[nodiscard]] SpillState why_not(const Ask& ask) const;

  // Pins a buffer on its device, bringing it back if need be. If there is no room for it, it is pinned on
  // the host instead, and the refusal comes with it.
  struct Pinned {
    Pin pin;
    std::optional<Refusal> refusal;
  };
  Task<Pinned> pin(BufferRef buffer, Admit admit);

 private:
  [[nodiscard]] std::vector<BufferRef> plan(const Ask& ask, std::optional<Ticket> ticket,
                                            bool within_limit) const;
  // Returns the victims' charges.
  Task<std::vector<Charge>> spill(std::vector<BufferRef> victims);
  Task<> move(Buffer& buffer, Medium medium);
  Task<> until(std::function<bool()> condition);

  asio::io_context* io_;
  const Ledger* ledger_;
  Store* store_;
  std::array<Bytes, max_devices> limits_{};
  DeviceSet spilling_;  // one plan at a time on each device
  bool stopped_ = false;
};

}  // namespace gb
