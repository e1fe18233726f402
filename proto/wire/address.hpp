// Where the daemon is, and the environment variables by which a job reaches its processes.
#pragma once

#include <sys/un.h>

#include <string>

namespace gb {

constexpr const char* socket_variable = "GPUBUDGET_SOCKET";
constexpr const char* job_variable = "GPUBUDGET_JOB";
constexpr const char* limit_variable = "GPUBUDGET_LIMIT";
constexpr const char* no_daemon_variable = "GPUBUDGET_NO_DAEMON";
constexpr const char* reconnect_variable = "GPUBUDGET_RECONNECT";
constexpr const char* disable_variable = "GPUBUDGET_DISABLE";

// Empty if it is not set.
std::string environment(const char* variable);

// For our own programs, which must see the devices as they are even in a login that governs everything.
// Call it before any thread exists.
void disable_hooks();

// `given`, else $GPUBUDGET_SOCKET, else the system's socket, else the user's. A client takes the first
// default that exists, and a daemon the first that it may create.
std::string socket_to_connect(const std::string& given);
std::string socket_to_listen(const std::string& given);

// Throws Cause::invalid for a path that does not fit.
sockaddr_un socket_address(const std::string& path);

}  // namespace gb
