// One request being answered. A handler either replies before it returns, or hands a task to defer();
// whatever either throws becomes the reply.
#pragma once

#include "daemon/server/service.hpp"

namespace gb {

class Call {
 public:
  Call(Service& service, Connection& connection, std::uint64_t id)
      : service_(&service), connection_(connection.shared_from_this()), id_(id) {}

  [[nodiscard]] Service& service() const { return *service_; }
  [[nodiscard]] Connection& connection() const { return *connection_; }

  // These throw if the client has gone, or is not of the kind; so they are asked anew after every
  // suspension, and what they return is not kept across one.
  [[nodiscard]] Session& session() const;
  [[nodiscard]] Process& process() const { return *session().process; }
  [[nodiscard]] Session& holder() const;
  [[nodiscard]] Job& job() const;
  [[nodiscard]] Claim& claim(std::uint64_t handle) const;
  void check_wanted() const;

  // A handle that cannot be sent is closed.
  void reply(pb::Reply& reply, Enclosure enclosure = {}) const;
  // Right after a reply: it could not be sent. The client will ask again, so what it was granted must be
  // undone.
  [[nodiscard]] bool was_cut_off() const { return !connection_->is_open(); }
  void done() const;
  void number(std::uint64_t value, Enclosure enclosure = {}) const;
  void fail(const std::exception_ptr& error) const;
  // Replies, and records the refusal for reports and summaries.
  void refuse(const Refusal& refusal, Job& job) const;
  void refuse_quietly(const Refusal& refusal) const;
  void defer(Task<> task) const;

  // The ledger's form of a demand, on the devices that the job may use.
  [[nodiscard]] Ask ask(const pb::Demand& demand, const Job& job, PartyRef party, Purpose purpose) const;
  // Waits if the demand says so. `wait` is for a caller who has more reasons to wake.
  [[nodiscard]] Task<Verdict<Grant>> obtain(const Ask& ask, const pb::Demand& demand) const;
  [[nodiscard]] Task<Verdict<Grant>> obtain(const Ask& ask, const pb::Demand& demand, Wait& wait,
                                            std::function<bool()> is_moot) const;
  // Has this call fail if the device goes out of service while it waits for the driver.
  Device& on(Device& device) const;

  // Both return the handle. The second is for a claim that takes memory.
  std::uint64_t add_claim(Claim claim) const;
  std::uint64_t grant_claim(Claim claim) const;

 private:
  Service* service_;
  std::shared_ptr<Connection> connection_;
  std::uint64_t id_;
};

void check_not_empty(const Ask& ask);
pb::Reply error_reply(const std::exception& error);

}  // namespace gb
