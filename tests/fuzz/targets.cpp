#include "tests/fuzz/targets.hpp"

#include <google/protobuf/text_format.h>

#include <array>
#include <iostream>

#include "proto/model/error.hpp"
#include "tests/fuzz/inputs.pb.h"

namespace gb::fuzz {

const Target& find_target(std::string_view name) {
  static const std::array targets{
      Target{"credit", fuzz_credit, &CreditScript::default_instance()},
      Target{"journal", fuzz_journal, &JournalFile::default_instance()},
      Target{"quantities", fuzz_quantities},
      Target{"replies", fuzz_replies},
      Target{"requests", fuzz_requests, &Conversation::default_instance()},
  };
  for (const Target& target : targets) {
    if (target.name == name) return target;
  }
  throw Error(Cause::invalid, "there is no fuzz target named '" + std::string(name) + "'");
}

void require(bool condition, const char* promise, std::source_location at) {
  if (condition) return;
  std::cerr << at.file_name() << ':' << at.line() << ": it is not so that " << promise << '\n';
  std::abort();
}

bool parse_text(std::string_view text, google::protobuf::Message& message) {
  return google::protobuf::TextFormat::ParseFromString(std::string(text), &message);
}

}  // namespace gb::fuzz
