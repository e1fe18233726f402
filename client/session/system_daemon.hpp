// On a machine under `gpubudget govern on`, the system's daemon has the last word: no variable or flag takes
// a program to another daemon, or away from all, unless that daemon says that its user is exempt.
//
// The same holds, for every user, in a container that was given a job file, as a pod with a claim is.
#pragma once

#include <string>

namespace gb {

// It holds the token of the job that the whole container belongs to.
constexpr const char* job_file = "/etc/gpubudget-job";

bool has_job_file();
// Throws if the file cannot be read, or holds no token.
std::string token_in_job_file();

// Also by another name, such as /var/run/gpubudget/socket.
bool is_system_socket(const std::string& path);

// Whether there is a job file; or the machine is governed, the system's daemon answers, and this user is not
// exempt. It costs a connection, so ask only when the user wants something else. It throws if that daemon
// rejects the user.
bool must_use_system_daemon();

}  // namespace gb
