#pragma once

#include <gmock/gmock.h>

#include "proto/model/error.hpp"

namespace gb::test {

// For a function that must throw an Error of this cause, saying this.
inline auto throws(Cause cause, const std::string& saying) {
  return testing::Throws<Error>(testing::AllOf(testing::Property(&Error::cause, cause),
                                               testing::Property(&Error::what, testing::HasSubstr(saying))));
}

}  // namespace gb::test
