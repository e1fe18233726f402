// A target takes any bytes, and aborts if the code under it breaks a promise. libFuzzer drives the targets
// in a build for it (see ./run); any other build replays the inputs under seeds/.
#pragma once

#include <google/protobuf/message.h>

#include <source_location>
#include <string_view>

namespace gb::fuzz {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  const google::protobuf::Message* structure = nullptr;  // if the input is a message in text format
};

// Throws if there is none of that name.
const Target& find_target(std::string_view name);

void require(bool condition, const char* promise, std::source_location at = std::source_location::current());

// False if the text is not such a message.
bool parse_text(std::string_view text, google::protobuf::Message& message);

void fuzz_credit(std::string_view input);
void fuzz_journal(std::string_view input);
void fuzz_quantities(std::string_view input);
void fuzz_replies(std::string_view input);
void fuzz_requests(std::string_view input);

}  // namespace gb::fuzz
