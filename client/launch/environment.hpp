// For starting other programs: where ours are installed, and the variables that load the hooks into a
// program.
#pragma once

#include <string>
#include <vector>

namespace gb::launch {

// These are found beside this program, so that the tree works from any prefix.
std::string hooks_library();
std::string daemon_program();

struct Variable {
  std::string name;
  std::string value;
  bool is_list = false;  // the value goes before what is there already

  // What it must be set to, given this process's environment.
  [[nodiscard]] std::string merged() const;
};

std::vector<Variable> hook_variables();

// Pointers into `words`, ending in null.
std::vector<char*> argv_of(std::vector<std::string>& words);

}  // namespace gb::launch
