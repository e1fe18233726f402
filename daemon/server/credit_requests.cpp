// Requests about memory that the client allocates for itself.
#include "daemon/server/requests.hpp"
#include "proto/model/error.hpp"

namespace gb {
namespace {

constexpr Bytes min_surplus_bytes = 16 * mib;

void add_credit(const Call& call, Grant grant) {
  Service& service = call.service();
  Credit& credit = *call.holder().credit;
  const PartyRef& party = call.process().party;
  const DeviceIndex device = grant.charges.front().device();
  Charge& spent = grant.charges.front();
  credit.take_back(device);

  // Doubling makes the round trips logarithmic in what a program allocates. It costs others nothing, since
  // the surplus is taken back before anyone is refused.
  Charge surplus;
  if (!service.ledger.queues().any_on(device)) {
    const Bytes bytes = std::min(std::max(credit.granted(device) + spent.bytes(), min_surplus_bytes),
                                 service.ledger.available(*party, device) / 2);
    const Ask more{.party = party, .purpose = Purpose::credit, .options = {{device, bytes}}};
    if (std::optional<Grant> extra = service.ledger.try_admit(more))
      surplus = std::move(extra->charges.front());
  }
  const Bytes cost = spent.bytes();
  credit.grant(std::move(spent), std::move(surplus));
  pb::Reply reply;
  reply.mutable_claim()->set_device(device);
  call.reply(reply);
  if (call.was_cut_off()) credit.reduce_to(device, credit.granted(device) - cost);
}

Task<> spend_when_there_is_room(Call call, Ask ask, pb::Demand demand) {
  Verdict<Grant> verdict = co_await call.obtain(ask, demand);
  if (!verdict) co_return call.refuse(verdict.refusal(), call.job());
  add_credit(call, std::move(*verdict));
}

void add_reservation(const Call& call, Grant grant, Lease lease) {
  pb::Reply reply;
  pb::Claim& claim = *reply.mutable_claim();
  claim.set_device(grant.charges.front().device());
  claim.set_size_bytes(grant.charges.front().bytes());
  claim.set_handle(call.grant_claim({.reservation = std::move(grant), .lease = std::move(lease)}));
  call.reply(reply);
}

Task<> reserve_when_there_is_room(Call call, Ask ask, pb::Demand demand, Lease lease) {
  Verdict<Grant> verdict = co_await call.obtain(ask, demand);
  if (!verdict) co_return call.refuse(verdict.refusal(), call.job());
  add_reservation(call, std::move(*verdict), std::move(lease));
}

}  // namespace

void report_available(const Call& call, const pb::Available& request) {
  Service& service = call.service();
  const DeviceIndex device = request.device();
  if (!service.ledger.books().devices().contains(device)) {
    throw Error(Cause::invalid, "the daemon does not manage device " + std::to_string(device));
  }
  const DeviceSet given = call.job().devices;
  if ((!given.empty() && !given.contains(device)) || service.devices.at(device).fault())
    return call.number(0);
  service.holders.reap_detached();
  service.creditors.sweep(DeviceSet::only(device));
  call.number(service.ledger.available(*call.holder().process->party, device));
}

void spend(const Call& call, const pb::Spend& request) {
  Service& service = call.service();
  Ask ask = call.ask(request.demand(), call.job(), call.holder().process->party, Purpose::use);
  ask.on_each = false;
  ask.one_buffer = request.one_buffer();
  check_not_empty(ask);
  for (Job* job : call.job().lineage()) {
    job->summary.set_largest_request_bytes(
        std::max(job->summary.largest_request_bytes(), ask.options.front().size));
  }
  for (const Option& option : ask.options) call.holder().credit->take_back(option.device);

  if (std::optional<Grant> grant = service.admission.try_now(ask)) return add_credit(call, std::move(*grant));
  if (request.trial()) return call.refuse_quietly({});
  call.defer(spend_when_there_is_room(call, std::move(ask), request.demand()));
}

void ring(const Call& call) {
  Credit& credit = *call.holder().credit;
  call.holder().standing = Standing::settled;  // this is how a holder says that it has the page
  for (const DeviceIndex device : credit.devices()) credit.take_back(device);
  call.service().admission.settle();
  call.done();
}

void resume(const Call& call, const pb::Resume& request) {
  Service& service = call.service();
  Session& session = call.session();
  if (!session.is_adrift()) throw Error(Cause::invalid, "this session is not from before a restart");
  Enclosure page{.lease = service.users.lease(session.process->user, {Resource::descriptors})};
  page.descriptor = session.credit->lend();

  Books& books = service.ledger.books();
  const PartyRef& party = session.process->party;
  for (const DeviceIndex device : books.devices()) {
    const auto holding = std::ranges::find(request.holdings(), device, &pb::Resume::Holding::device);
    const Bytes bytes = holding != request.holdings().end() ? holding->bytes() : 0;
    if (session.credit->devices().contains(device)) session.credit->reduce_to(device, bytes);
    // Only where there is nothing else to go by is a holder's word taken for more.
    if (session.standing == Standing::foundling && bytes != 0) {
      const Bytes believed = std::min(bytes, books.card(device).info.global_bytes);
      session.credit->restore(books.post(party, device, Purpose::use, believed, 0));
    }
  }
  if (std::exchange(session.standing, Standing::inherited) == Standing::foundling) session.write_down();
  pb::Reply reply;
  pb::Resumed& resumed = *reply.mutable_resumed();
  for (const auto& [handle, claim] : session.claims) resumed.add_handles()->set_handle(handle);
  call.reply(reply, std::move(page));
}

void reserve(const Call& call, pb::Demand demand) {
  demand.set_on_each(false);
  Ask ask = call.ask(demand, call.job(), call.holder().process->party, Purpose::reservation);
  check_not_empty(ask);
  Lease lease = call.service().users.lease(call.process().user, {Resource::handles});
  if (std::optional<Grant> grant = call.service().admission.try_now(ask))
    return add_reservation(call, std::move(*grant), std::move(lease));
  call.defer(reserve_when_there_is_room(call, std::move(ask), std::move(demand), std::move(lease)));
}

}  // namespace gb
