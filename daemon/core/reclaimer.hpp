// A way of getting device memory back from those who have it. The arbiter has a list of them, cheapest first.
#pragma once

#include "daemon/ledger/ledger.hpp"

namespace gb {

class Reclaimer {
 public:
  // With the victim's charges, which their owner no longer needs. With none, the asker tries again, unless
  // there is an error for it.
  using Evicted = std::function<void(std::vector<Charge>, std::exception_ptr)>;

  virtual ~Reclaimer() = default;

  // Takes back, at once, whatever costs nobody anything to lose. That needs no plan, so it is done for every
  // shortage. If the asker `can_wait`, it may leave out what will be announced shortly anyway.
  virtual void collect(DeviceSet /*devices*/, bool /*can_wait*/) {}

  // What else it could free for this asker, at a cost to somebody. Asking disturbs nothing.
  virtual Offer offer(const Party& /*asker*/, DeviceIndex /*device*/) { return {}; }
  // Frees one victim of that offer. It is called only for a whole plan that ends the shortage, and `done`
  // comes later, once the driver has the memory back. Until then other shortages on the device wait, so a
  // reclaimer that depends on a client must give up after a time. If `done` brings neither charges nor an
  // error, a new plan is made at once, so the victim must stay out of the offers for a while.
  virtual void evict(const Victim& /*victim*/, const Evicted& /*done*/) {}
  // Whether its victims go to the spill area.
  [[nodiscard]] virtual bool spills() const { return false; }
};

}  // namespace gb
