// What `gpubudget` says about a command line that it cannot parse.
#pragma once

#include <CLI/CLI.hpp>

#include "proto/model/text.hpp"

namespace gb {

// An unknown flag is named first, with the nearest real one, since it is the likely cause of whatever else
// the parser objects to.
inline std::string explain_usage_error(const CLI::App* app, const CLI::Error& error) {
  std::vector<const CLI::Option*> options = app->get_options();
  for (const CLI::App* command : app->get_subcommands())
    std::ranges::copy(command->get_options(), std::back_inserter(options));
  std::erase_if(options, [](const CLI::Option* option) {
    return !option->nonpositional() || option->get_group().empty();
  });

  const std::string help = "\n  see " + app->get_name() + " --help";
  for (const std::string& word : app->remaining(true)) {
    if (!word.starts_with('-') || word.find_first_not_of('-') == std::string::npos) continue;
    const std::string flag = word.substr(0, word.find('='));
    const auto distance = [&](const CLI::Option* option) {
      return option->get_name().starts_with(flag) ? 0 : edit_distance(lower_case(flag), option->get_name());
    };
    return "unknown flag " + quote(flag) + "; the nearest is " +
           std::ranges::min(options, {}, distance)->get_name() + help;
  }
  return printable(error.what()) + help;
}

}  // namespace gb
