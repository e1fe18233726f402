#include "tests/support/journal_file.hpp"

#include <endian.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <vector>

#include "proto/model/error.hpp"
#include "tests/support/bytes.hpp"

namespace gb::test {
namespace {

constexpr std::size_t batch_header_bytes = 12;
constexpr std::size_t batch_crc_offset = 8;

struct BatchExtent {
  std::size_t offset;
  std::size_t payload_bytes;
};

std::vector<BatchExtent> batches_of(const std::string& journal) {
  std::vector<BatchExtent> batches;
  for (std::size_t at = journal.find('\n') + 1; at + batch_header_bytes <= journal.size();) {
    std::uint32_t length = 0;
    std::memcpy(&length, &journal[at], sizeof length);
    batches.push_back({at, le32toh(length)});
    at += batch_header_bytes + le32toh(length);
  }
  return batches;
}

}  // namespace

std::string first_half_of_journal(const std::string& journal) {
  const std::size_t half = journal.size() / 2;
  const bool is_between_batches = std::ranges::count(batches_of(journal), half, &BatchExtent::offset) != 0;
  return journal.substr(0, is_between_batches ? half + 1 : half);
}

std::string journal_of_another_boot(std::string journal) {
  std::string boot_id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot_id;
  std::size_t at = journal.find(boot_id);
  if (boot_id.empty() || at == std::string::npos)
    throw Error(Cause::failed, "the journal does not name this boot");
  for (; at != std::string::npos; at = journal.find(boot_id, at))
    journal[at] = journal[at] == '0' ? '1' : '0';
  for (const auto& [offset, payload_bytes] : batches_of(journal)) {
    const std::uint32_t crc = htole32(crc32_of(journal.substr(offset + batch_header_bytes, payload_bytes)));
    std::memcpy(&journal[offset + batch_crc_offset], &crc, sizeof crc);
  }
  return journal;
}

}  // namespace gb::test
