// The commands. Each returns its exit code or throws an Error.
// Values are still the text that was typed; an option that was not given is empty.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gb::cli {

using Text = std::optional<std::string>;

struct ReportOptions {
  bool json = false;
  bool all = false;
};

struct AllocOptions {
  std::string size;
  std::string name;
  std::vector<std::string> devices;
  Text share;
  Text wait;
  std::string lifetime = "free";
  bool exist_ok = false;
  bool spillable = false;
};

struct RunOptions {
  std::vector<std::string> command;
  std::vector<std::string> devices;
  Text limit;
  Text reserve;
  Text wait;
  Text wait_alloc;
  Text summary;
  bool standalone = false;
};

struct EnvOptions {
  Text limit;
  Text no_daemon;
  std::string format = "sh";
};

struct KernelInfoOptions {
  std::string file;
  std::vector<std::string> devices;
  Text items;
  std::string build_options;
  bool json = false;
};

// What a flag with an optional value holds when it stands alone.
constexpr const char* bare_flag = "true";

int devices(const ReportOptions& options);
int status(const std::string& socket, const ReportOptions& options);
int top(const std::string& socket, const std::string& interval);
int refusals(const std::string& socket, const ReportOptions& options);
int alloc(const std::string& socket, const AllocOptions& options);
int free(const std::string& socket, const std::string& name);
int put(const std::string& socket, const std::string& name, const std::string& file);
int get(const std::string& socket, const std::string& name, const std::string& file);
int sum(const std::string& socket, const std::string& name);
int run(const std::string& socket, const RunOptions& options);
int env(const std::string& socket, const EnvOptions& options);
int release(const std::string& socket, const std::string& job);
int kernel_info(const KernelInfoOptions& options);
int doctor(const std::string& socket);

}  // namespace gb::cli
