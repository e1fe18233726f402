#include "daemon/journal/format.hpp"

#include <endian.h>
#include <zlib.h>

#include <cstring>

#include "proto/model/error.hpp"

namespace gb::journal {
namespace {

struct Header {
  std::uint32_t length;
  std::uint32_t complement;
  std::uint32_t crc;
};

std::uint32_t crc_of(std::string_view bytes) {
  return static_cast<std::uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

bool apply(std::string_view payload, Records& records) {
  Batch batch;
  if (!batch.ParseFromArray(payload.data(), static_cast<int>(payload.size()))) return false;
  for (const Batch::Change& change : batch.changes()) {
    if (!change.has_record()) {
      records.erase(change.key());
    } else if (!records[change.key()].ParseFromString(change.record())) {
      return false;
    }
  }
  return true;
}

}  // namespace

void append_batch(const Batch& batch, std::string& file) {
  const std::size_t start = file.size();
  file.append(sizeof(Header), '\0');
  batch.AppendToString(&file);
  const std::string_view payload = std::string_view(file).substr(start + sizeof(Header));
  const std::uint32_t length = htole32(static_cast<std::uint32_t>(payload.size()));
  const Header header{length, ~length, htole32(crc_of(payload))};
  std::memcpy(file.data() + start, &header, sizeof header);
}

Records replay(std::string_view file) {
  if (!file.starts_with(first_line)) {
    const bool is_a_journal = file.starts_with(first_line.substr(0, first_line.rfind(' ')));
    throw Error(Cause::invalid, is_a_journal ? "its format is of a later version" : "it is not a journal");
  }
  Records records;
  for (std::size_t at = first_line.size(); file.size() - at >= sizeof(Header);) {
    Header header{};
    std::memcpy(&header, file.data() + at, sizeof header);
    const std::string_view payload = file.substr(at + sizeof header, le32toh(header.length));
    const bool has_length = header.complement == ~header.length;
    if (has_length && payload.size() < le32toh(header.length)) break;
    if (!has_length || le32toh(header.crc) != crc_of(payload) || !apply(payload, records))
      throw Error(Cause::invalid, "it is damaged at byte " + std::to_string(at));
    at += sizeof header + payload.size();
  }
  return records;
}

}  // namespace gb::journal
