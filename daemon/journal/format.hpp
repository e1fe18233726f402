// A journal file is a first line that names its version, and then batches of changes to a map of records.
// Each batch has a header of three 32-bit little-endian words: its length, the length's complement, and its
// CRC-32. So a file that was cut short can be told from one that is damaged.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "daemon/journal/journal.pb.h"
#include "proto/model/quantity.hpp"

namespace gb::journal {

constexpr std::string_view first_line = "gpubudget journal 1\n";
constexpr std::size_t max_file_bytes = std::size_t{1} << 30U;

using Key = std::uint64_t;
using Records = std::map<Key, Record>;
using Amounts = google::protobuf::RepeatedPtrField<Amount>;

inline void add(Amounts& amounts, std::uint32_t device, std::uint64_t bytes) {
  Amount& amount = *amounts.Add();
  amount.set_device(device);
  amount.set_bytes(bytes);
}

inline void set(Size& record, gb::Size size) {
  record.set_bytes(size.bytes);
  record.set_millionths(size.millionths);
}

inline gb::Size size_of(const Size& record) {
  return {record.bytes(), record.millionths()};
}

// A batch is built in place: room for the header, then the changes, and then the header is filled in.
constexpr std::size_t header_bytes = 12;
// Without a record, the key is erased.
void add_change(std::string& batch, Key key, const std::string* record);
void seal_batch(std::string& batch, bool is_continued = false);

struct Contents {
  Records records;
  bool is_cut_short = false;  // its end is missing, and with it perhaps grants that still stand
};

// Leaves out a last batch that is incomplete. Throws Cause::invalid for anything else that is wrong.
Contents replay(std::string_view file);

}  // namespace gb::journal
