// The environment that brings the hooks into a program.
#pragma once

#include <string>
#include <vector>

namespace gb::cli {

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

}  // namespace gb::cli
