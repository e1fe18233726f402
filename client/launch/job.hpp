// Runs the command of a job that the daemon has opened, and follows the job until the command ends.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/launch/environment.hpp"
#include "client/launch/keeper.hpp"
#include "client/session/session.hpp"

namespace gb::launch {

struct Job {
  std::vector<std::string> command;
  std::vector<Variable> variables;  // to set for the command, beside those that name the job
  message::OpenJob request;
  message::JobOpened opened;
  int lifeline = -1;  // of a private daemon
  std::function<void(const Refusal&)> on_first_refusal;
};

struct JobResult {
  ProcessTree::Ending ending;
  std::optional<std::string> summary;  // an encoded pb::Summary; none if the daemon could not be asked
};

// It changes this process's environment and signal mask, so the process must have no other thread.
JobResult run_job(ClientSession& session, const Job& job);

}  // namespace gb::launch
