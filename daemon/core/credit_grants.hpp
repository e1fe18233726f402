// Grants of credit, which pays for memory that a holder allocates for itself.
#pragma once

#include "daemon/core/admission.hpp"

namespace gb {

struct CreditGrants {
  const Ledger& ledger;
  Admission& admission;
  CreditReclaimer& reclaimer;

  // For an allocation that the holder's page could not cover. What it asks for is granted as already spent:
  // were it put in the page, two askers could take it from each other for ever.
  void spend(const SessionRef& session, const Wanted& wanted, bool one_buffer, bool is_trial,
             CallerRef caller);
  // The holder has freed something on a page that was marked.
  static void ring(Session& session);

 private:
  void apply(const Request& request, Charge spent);
};

}  // namespace gb
