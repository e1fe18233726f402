// The accounts of all parties, and the charges on them. The tree records and never refuses; deciding is the
// ledger's job. A charge lives inside the thing that it pays for, so destroying the thing is the refund.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "daemon/ledger/account.hpp"
#include "proto/model/refusal.hpp"

namespace gb {

class AccountTree;

enum class Purpose : std::uint8_t {
  use,          // live allocations
  credit,       // handed out, and not known to be spent
  reservation,  // raises the party's floor
  context,      // set aside on the device, outside the budget, for a context that is yet to be created
  overhead,     // the party's part of the unmanaged bytes, its context, which cannot go while it waits
  placement,    // takes nothing, and says that a job was given the device
};

// Destroying it is the refund.
class Charge {
 public:
  Charge() = default;
  Charge(Charge&& other) noexcept { swap(other); }
  Charge& operator=(Charge other) noexcept {
    swap(other);
    return *this;
  }
  ~Charge() { shrink_to(0); }

  [[nodiscard]] const PartyRef& party() const { return party_; }
  [[nodiscard]] DeviceIndex device() const { return device_; }
  [[nodiscard]] Purpose purpose() const { return purpose_; }
  [[nodiscard]] Bytes bytes() const { return bytes_; }
  [[nodiscard]] Bytes used_bytes() const { return used_; }

  // Credit moves between spent and unspent with no change to what is charged.
  void set_used(Bytes bytes);
  void shrink_to(Bytes bytes);
  // Takes over another charge of the same party on the same device.
  void absorb(Charge other);

 private:
  friend AccountTree;
  void swap(Charge& other) noexcept;

  AccountTree* tree_ = nullptr;
  PartyRef party_;
  Bytes bytes_ = 0;
  Bytes used_ = 0;
  DeviceIndex device_ = 0;
  Purpose purpose_ = Purpose::use;
};

// What is known of a device besides its budget, which is the machine's ceiling.
struct Capacity {
  DeviceInfo info;
  Bytes usable = 0;                         // global memory less headroom
  Bytes unmanaged = 0;                      // in use by the driver's figures, and not granted by the ledger
  Bytes permanent = 0;                      // the part of that which will never go
  Bytes set_aside = 0;                      // for contexts that are yet to be created
  Bytes guaranteed = 0;                     // the sum of the users' floors
  Bytes context_bytes = 0;                  // what one context takes
  bool is_offline = false;                  // nothing is granted on it
  std::vector<Share> strangers;             // the largest ungoverned processes, for refusals to name
  std::optional<std::string> drain_reason;  // while it takes no new jobs

  std::set<const Party*, OldestFirst> holding;  // the outermost jobs that weigh on it
  std::set<const Party*, OldestFirst> placed;   // the jobs that were given it

  [[nodiscard]] Bytes grantable() const {
    return saturating_sub(usable, saturating_add(unmanaged, set_aside));
  }
};

class AccountTree {
 public:
  // Told of each account whose figures moved, and whether that can have made room.
  using Listener = std::function<void(Party&, DeviceIndex, bool has_more_room)>;

  AccountTree(std::span<const DeviceInfo> devices, Listener listener);
  AccountTree(const AccountTree&) = delete;
  AccountTree& operator=(const AccountTree&) = delete;
  ~AccountTree() = default;

  // Users and groups need no parent.
  PartyRef open(Scope scope, std::uint64_t id, std::string name, PartyRef parent = nullptr);
  Charge charge(const PartyRef& party, DeviceIndex device, Purpose purpose, Bytes bytes, Ticket ticket);

  // Lowering any of these only stops growth.
  void set_budget(DeviceIndex device, Bytes budget, Bytes usable);
  void set_unmanaged(DeviceIndex device, Bytes bytes, Bytes permanent = 0);
  void set_ceiling(Party& party, DeviceIndex device, Bytes ceiling, Bytes max_reserve = unlimited);
  void set_guarantee(Party& user, DeviceIndex device, Bytes bytes);
  void set_groups(Party& outermost_job, std::vector<PartyRef> groups);

  // What happens from here on happens at this time.
  void set_time(Millis now) { now_ = std::max(now_, now); }
  [[nodiscard]] Millis now() const { return now_; }

  // These keep Account::unspent, on which no decision depends.
  void forget_unspent(DeviceSet devices);
  static void note_unspent(Party& holder, DeviceIndex device, Bytes bytes);

  [[nodiscard]] DeviceSet devices() const { return devices_; }
  [[nodiscard]] const Capacity& capacity(DeviceIndex device) const { return capacities_[device]; }
  [[nodiscard]] Capacity& capacity(DeviceIndex device) { return capacities_[device]; }
  // More is charged than the budget or the memory allows, as after either has shrunk.
  [[nodiscard]] bool is_overcommitted(DeviceIndex device) const {
    const Account& all = machine_->accounts[device];
    return all.charged > std::min(all.ceiling, capacities_[device].grantable());
  }
  [[nodiscard]] Party& machine() const { return *machine_; }
  [[nodiscard]] const PartyRef& root() const { return machine_; }
  [[nodiscard]] std::span<Party* const> parties() const { return parties_; }
  // The tightest ceiling above a party.
  [[nodiscard]] Bytes ceiling(const Party& party, DeviceIndex device) const;

  static auto on(DeviceIndex device) {
    return [device](Party& party) -> Account& { return party.accounts[device]; };
  }

 private:
  friend Charge;
  void add(Party& party, DeviceIndex device, Purpose purpose, Bytes amount, Ticket ticket);
  void add_used(Party& party, DeviceIndex device, Bytes amount) const;
  void update_meter(Party& party, DeviceIndex device) const;

  Listener listener_;
  Millis now_ = 0;
  std::uint64_t next_serial_ = 0;
  DeviceSet devices_;
  std::vector<Capacity> capacities_;
  std::vector<Party*> parties_;
  PartyRef machine_;
};

}  // namespace gb
