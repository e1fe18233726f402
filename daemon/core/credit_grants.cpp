#include "daemon/core/credit_grants.hpp"

#include "daemon/core/job_summary.hpp"
#include "daemon/core/transaction.hpp"

namespace gb {

void CreditGrants::spend(const SessionRef& session, const Wanted& wanted, bool one_buffer, bool is_trial,
                         CallerRef caller) {
  Request request = admission.request_for(session, wanted, Purpose::use, std::move(caller));
  request.demand.one_buffer = one_buffer;
  request.is_trial = is_trial;
  request.apply = [this](const Request& granted, Grant grant) {
    apply(granted, std::move(grant.charges.front()));
  };
  note_request(*request.job, request.demand.placements.front().size);
  for (const DeviceIndex device : request.demand.devices()) {
    session->credit->take_back(device);
    reclaimer.read_if_few(device);
  }
  admission.submit(std::move(request));
}

void CreditGrants::apply(const Request& request, Charge spent) {
  constexpr Bytes min_surplus_bytes = 16 * mib;
  Credit& credit = *request.session->credit;
  const PartyRef& party = request.demand.party;
  const DeviceIndex device = spent.device();
  const Bytes cost = spent.bytes();
  credit.take_back(device);

  // A surplus as large as all that the holder has makes its round trips logarithmic in what it allocates.
  // That costs others nothing, since the surplus is taken back before anyone is refused. But a waiter gets
  // none: it may be served on the way to refusing somebody, after the taking back.
  if (!reclaimer.is_short(device) && request.ticket == 0) {
    const Bytes bytes = std::min(std::max(credit.granted(device) + cost, min_surplus_bytes),
                                 ledger.available(*party, device) / 2);
    if (auto extra = admission.try_admit(
            {.party = party, .purpose = Purpose::credit, .placements = {{device, bytes}}}))
      spent.absorb(std::move(extra->charges.front()));
  }
  const Bytes surplus = spent.bytes() - cost;
  Bytes to_undo = spent.bytes();
  credit.add(std::move(spent));

  Transaction transaction(*request.session->journal,
                          [&] { credit.reduce_to(device, saturating_sub(credit.granted(device), to_undo)); });
  transaction.commit();
  to_undo = cost;  // once the surplus is in the page, another of the holder's threads may spend it
  if (surplus != 0) {
    credit.page().deposit(device, surplus);
  } else {
    credit.take_back(device);  // marks the page, if the device is short
  }
  transaction.deliver(*request.caller, {.device = device});
}

void CreditGrants::ring(Session& session) {
  session.state =
      Session::State::current;  // after a restart, this is how a holder says that it has the new page
  for (const DeviceIndex device : session.credit->devices()) session.credit->take_back(device);
}

}  // namespace gb
