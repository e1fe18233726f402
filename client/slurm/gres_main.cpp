// gpubudget-gres: prints the lines of Slurm's gres.conf for this node.
#include <unistd.h>

#include <array>
#include <climits>
#include <iostream>

#include "client/session/cluster_client.hpp"
#include "client/slurm/cards.hpp"
#include "proto/system/diagnostics.hpp"
#include "proto/system/usage_error.hpp"

namespace {

// What slurmd calls a node unless it is told otherwise.
std::string short_host_name() {
  std::array<char, HOST_NAME_MAX + 1> buffer{};
  if (gethostname(buffer.data(), buffer.size() - 1) != 0) gb::throw_errno("cannot get the host's name");
  const std::string name = buffer.data();
  return name.substr(0, name.find('.'));
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Print the lines of Slurm's gres.conf for this node's GPUs. A shard is one byte.",
               "gpubudget-gres");
  std::string node = short_host_name();
  std::string socket;
  app.add_option("--node", node, "The node's name in slurm.conf, or a list of nodes with the same cards")
      ->type_name("NAME");
  app.add_option("--socket", socket, "The daemon's socket")->type_name("PATH");
  app.set_version_flag("--version", "gpubudget-gres " GPUBUDGET_VERSION);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    gb::say(gb::explain_usage_error(&app, error));
    return gb::exit_code::usage;
  }

  gb::ClusterClient daemon(socket);
  std::cout << gb::slurm::gres_conf(node, gb::slurm::slurm_cards(daemon.devices(), daemon.offer()));
  if (!std::cout.flush()) gb::throw_errno("cannot write the lines");
  return 0;
} catch (const std::exception& error) {
  gb::say(error.what());
  return gb::exit_code::of(gb::cause_of(error));
}
