// What libFuzzer calls. It leaves flags with two dashes alone, and the first is --target=NAME.
#include "tests/fuzz/mutator.hpp"
#include "tests/fuzz/targets.hpp"

namespace {

const gb::fuzz::Target* chosen = nullptr;

std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  constexpr std::string_view flag = "--target=";
  const std::string_view first = *argc > 1 ? (*argv)[1] : "";
  gb::fuzz::require(first.starts_with(flag), "the first argument is --target=NAME");
  chosen = &gb::fuzz::find_target(first.substr(flag.size()));
  google::protobuf::SetLogHandler(nullptr);  // it has something to say of every bad input
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run(as_text(data, size));
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                    unsigned seed) {
  if (chosen->structure == nullptr) return LLVMFuzzerMutate(data, size, max_size);
  const std::unique_ptr<google::protobuf::Message> message(chosen->structure->New());
  gb::fuzz::parse_text(as_text(data, size), *message);
  gb::fuzz::mutate(*message, seed);
  const std::string text = message->ShortDebugString();
  return text.size() <= max_size ? text.copy(reinterpret_cast<char*>(data), max_size) : size;
}
}
// NOLINTEND(readability-identifier-naming)
