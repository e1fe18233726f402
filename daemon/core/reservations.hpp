// Reservations, which raise the floor of an account: a process's own, or that of a job which `run` opens.
#pragma once

#include "daemon/core/sessions.hpp"

namespace gb {

struct Reservations {
  AccountTree& tree;
  Users& users;
  Jobs& jobs;
  Sessions& sessions;
  Admission& admission;
  CreditReclaimer& credit;

  void reserve(const SessionRef& holder, const Wanted& wanted, CallerRef caller);
  // The job is inside the launcher's own, if that has one. The devices of its reservation become the job's.
  void open_job(const SessionRef& launcher, const Credentials& opener, JobTerms terms,
                std::optional<Wanted> reserve, CallerRef caller);
  // After a restart, puts the launcher's queued job back. `devices` are those of its record, by today's
  // indexes.
  void requeue(const SessionRef& launcher, DeviceSet devices);
  // The same as open_job() after a restart, for a job whose record may have been lost. A job that is known
  // stays as it is.
  void reopen_job(const SessionRef& launcher, const Credentials& opener, JobTerms terms,
                  const std::optional<Wanted>& reserve, const JobToken& token, Caller& caller);
  // Gives up every reservation in the job. Returns how much of them was unspent, by the ledger's figures.
  Bytes release(const Job& job) const;
  // For a job that is running or queued. The caller saves it.
  void change_terms(Job& job, JobTerms terms) const;

 private:
  [[nodiscard]] Demand demand_for(const Job& job, const Wanted& reserve) const;
  [[nodiscard]] Request request_for(const SessionRef& launcher, const JobRef& job, const Wanted& reserve);
  [[nodiscard]] std::optional<Wanted> undrained_devices(const Job& job) const;
  void start(Session& launcher, const JobRef& job, Grant reservation, Caller& caller);
};

}  // namespace gb
