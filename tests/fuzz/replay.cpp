// gpubudget-fuzz TARGET DIRECTORY: runs a target on each file there, with no need of libFuzzer.
#include <filesystem>
#include <iostream>

#include "proto/system/handles.hpp"
#include "tests/fuzz/targets.hpp"

int main(int argc, char** argv) try {
  using gb::fuzz::require;
  require(argc == 3, "the arguments are a target and a directory");
  const gb::fuzz::Target& target = gb::fuzz::find_target(argv[1]);
  require(!std::filesystem::is_empty(argv[2]), "there are inputs");
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(argv[2])) {
    std::cerr << file.string() << '\n';
    const std::string input = gb::read_file(file, std::filesystem::file_size(file)).value_or("");
    require(!input.empty(), "the input can be read");
    // A target passes over what it cannot parse, so a seed could otherwise go stale in silence.
    if (target.structure != nullptr)
      require(
          gb::fuzz::parse_text(input, *std::unique_ptr<google::protobuf::Message>(target.structure->New())),
          "the input fits its schema");
    target.run(input);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
