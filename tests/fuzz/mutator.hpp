// Changes a message and leaves it well formed, so that most inputs get past the parser to what lies behind.
#pragma once

#include <google/protobuf/message.h>

namespace gb::fuzz {

void mutate(google::protobuf::Message& message, unsigned seed);

}  // namespace gb::fuzz
