// Edits to a journal's bytes that know only its framing (daemon/journal/format.hpp), and none of its records.
#pragma once

#include <string>

namespace gb::test {

// The first half, ending inside a batch: a cut between two batches cannot be told from a shorter history.
std::string first_half_of_journal(const std::string& journal);

// As if it had been written before the machine last booted. Throws if it does not name this boot.
std::string journal_of_another_boot(std::string journal);

}  // namespace gb::test
