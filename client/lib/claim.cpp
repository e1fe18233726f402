#include "client/lib/boundary.hpp"

using namespace gb;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it

struct gpubudget_claim {
  std::shared_ptr<ClientSession> session;
  DeviceIndex device = 0;
  Bytes declared_cost = 0;
  std::uint64_t reservation = 0;
};

gpubudget_status gpubudget_reserve(gpubudget_client* client, const gpubudget_request* request,
                                   gpubudget_claim** claim) {
  return guarded([&] {
    ClientSession& session = session_of(required(client, "client").session);
    const gpubudget_request asked = read_struct(request, "request");
    gpubudget_claim*& out = required(claim, "claim");
    auto made = std::make_unique<gpubudget_claim>(client->session);
    auto verdict = session.ask(message::Reserve{.demand = demand_of(session, asked)}, wait_options_of(asked));
    if (!verdict) return refuse(std::move(verdict.refusal()));
    made->device = verdict->device;
    made->reservation = verdict->handle;
    out = made.release();
    return GPUBUDGET_OK;
  });
}

gpubudget_status gpubudget_declare(gpubudget_client* client, const gpubudget_request* request,
                                   gpubudget_claim** claim) {
  return guarded([&] {
    ClientSession& session = session_of(required(client, "client").session);
    const gpubudget_request asked = read_struct(request, "request");
    gpubudget_claim*& out = required(claim, "claim");
    const message::Demand demand = demand_of(session, asked);
    auto made = std::make_unique<gpubudget_claim>(client->session, *demand.devices.begin());
    const auto cost = [&] { return session.device(made->device)->cost(asked.size_bytes); };
    const bool has_choice = demand.devices != DeviceSet::only(made->device);
    if (has_choice || asked.size_bytes == 0 || !session.try_spend(made->device, cost())) {
      auto verdict = session.ask(message::Spend{.demand = demand}, wait_options_of(asked));
      if (!verdict) return refuse(std::move(verdict.refusal()));
      made->device = verdict->device;
    }
    made->declared_cost = cost();
    out = made.release();
    return GPUBUDGET_OK;
  });
}

int32_t gpubudget_claim_device(const gpubudget_claim* claim) {
  return claim != nullptr ? static_cast<int32_t>(claim->device) : GPUBUDGET_ANY_DEVICE;
}

void gpubudget_claim_release(gpubudget_claim* claim) {
  const CallGuard guard;
  const std::unique_ptr<gpubudget_claim> owned(claim);
  if (claim == nullptr || claim->session->is_inherited()) return;
  if (claim->reservation != 0) return claim->session->close(claim->reservation);
  claim->session->refund(claim->device, claim->declared_cost);
}
