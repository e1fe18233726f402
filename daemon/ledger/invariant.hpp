// Invariants are stated in the code that keeps them. They are checked in debug builds, and in any program
// that sets `checks_invariants`, as the simulator and the fuzzers do.
#pragma once

#include <stdexcept>

namespace gb {

#ifdef NDEBUG
inline bool checks_invariants = false;
#else
inline bool checks_invariants = true;
#endif

// Ends the program with the invariant's text. No handler may take a broken invariant for a client's error.
// NOLINTNEXTLINE(bugprone-exception-escape): std::terminate is what prints the text
inline void invariant(bool holds, const char* text) noexcept {
  if (checks_invariants && !holds) [=] { throw std::logic_error(text); }();
}

}  // namespace gb
