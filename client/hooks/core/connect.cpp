#include "client/hooks/core/connect.hpp"

#include "client/hooks/preload/warnings.hpp"
#include "client/session/system_daemon.hpp"
#include "proto/system/environment.hpp"
#include "proto/system/own_program.hpp"
#include "proto/wire/address.hpp"

namespace gb::hooks {
namespace {

// Whether the environment says to go elsewhere or nowhere, and the machine does not allow that.
bool is_overruled(bool is_disabled) {
  const bool names_a_socket = !environment(socket_variable).empty();
  const bool asks_to_leave = is_disabled || (names_a_socket && !is_system_socket(socket_to_connect("")));
  return asks_to_leave && must_use_system_daemon();
}

// For a container that has a job file. A daemon that has lost the job would let the process be a job of its
// own, with none of the container's limit, so that is a failure.
std::unique_ptr<ClientSession> join_container_job() {
  const std::string token = environment(job_variable);
  auto session = std::make_unique<ClientSession>(system_socket, message::Role::holder,
                                                 token.empty() ? token_in_job_file() : token);
  if (!session->welcome().warning.empty())
    throw Error(Cause::not_found, "this container's job has ended, or the daemon has lost it");
  return session;
}

// Null if the process is to be left alone.
std::unique_ptr<ClientSession> choose_session() {
  const bool is_disabled = environment(disable_variable) == "1";
  const bool is_in_container = has_job_file();
  const bool must_stay = is_overruled(is_disabled);
  if (must_stay) {
    warn(is_in_container ? "every program in this container is governed"
                         : "every program on this machine is governed",
         is_disabled ? "$GPUBUDGET_DISABLE has no effect" : "$GPUBUDGET_SOCKET has no effect");
  }
  if (is_in_container) return join_container_job();
  if (must_stay) return std::make_unique<ClientSession>(system_socket, message::Role::holder);
  if (is_disabled) return nullptr;
  auto session = std::make_unique<ClientSession>("", message::Role::holder);
  // An exempt user still gets a limit that they ask for.
  if (session->welcome().exempt && environment(limit_variable).empty()) return nullptr;
  return session;
}

}  // namespace

bool is_given_a_job() {
  return !environment(job_variable).empty() || has_job_file();
}

bool daemon_parks() noexcept try {
  if (&gpubudget_is_own_program != nullptr) return false;
  const bool is_disabled = environment(disable_variable) == "1";
  if (is_overruled(is_disabled)) return ClientSession(system_socket, message::Role::observer).welcome().parks;
  return !is_disabled && ClientSession("", message::Role::observer).welcome().parks;
} catch (const std::exception&) {
  return false;
}

Connection connect_to_daemon() {
  if (&gpubudget_is_own_program != nullptr) return {};
  try {
    std::unique_ptr<ClientSession> session = choose_session();
    if (!session) return {};
    session->stay_in_touch();
    if (!session->welcome().warning.empty())
      warn(session->welcome().warning, "this program is governed as a job of its own");
    return {.session = std::move(session)};
  } catch (const std::exception& error) {
    // A program runs ungoverned only if there is no daemon at all and nobody asked for a limit. Whoever
    // started a job would rather see it fail, and a daemon that rejects a program must not thereby free it.
    const std::string mode = environment(no_daemon_variable);
    const bool refuses_all = cause_of(error) != Cause::no_daemon || is_given_a_job() || mode == "refuse";
    if (refuses_all) {
      warn(error.what(), "this program's GPU allocations are refused");
    } else if (mode != "quiet") {
      warn(error.what(), "this program's GPU memory is not governed");
    }
    return {.refuses_all = refuses_all};
  }
}

}  // namespace gb::hooks
