#include "daemon/journal/format.hpp"

#include <endian.h>
#include <zlib.h>

#include <cstring>
#include <protozero/pbf_writer.hpp>

#include "proto/model/error.hpp"

namespace gb::journal {
namespace {

struct Header {
  std::uint32_t length;
  std::uint32_t complement;
  std::uint32_t crc;
};
static_assert(sizeof(Header) == header_bytes);

std::uint32_t crc_of(std::string_view bytes) {
  return static_cast<std::uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

bool apply(std::string_view payload, Contents& contents) {
  auto& [records, is_cut_short] = contents;
  Batch batch;
  if (!batch.ParseFromArray(payload.data(), static_cast<int>(payload.size()))) return false;
  for (const Batch::Change& change : batch.changes()) {
    if (!change.has_record()) {
      records.erase(change.key());
    } else if (!records[change.key()].ParseFromString(change.record())) {
      return false;
    }
  }
  is_cut_short = batch.is_continued();
  return true;
}

}  // namespace

// The generated classes would copy each record twice more on the way to every grant.
void add_change(std::string& batch, Key key, const std::string* record) {
  if (batch.empty()) batch.resize(header_bytes);
  protozero::pbf_writer changes(batch);
  protozero::pbf_writer change(changes, Batch::kChangesFieldNumber);
  change.add_uint64(Batch::Change::kKeyFieldNumber, key);
  if (record != nullptr) change.add_bytes(Batch::Change::kRecordFieldNumber, *record);
}

void seal_batch(std::string& batch, bool is_continued) {
  if (is_continued) protozero::pbf_writer(batch).add_bool(Batch::kIsContinuedFieldNumber, true);
  const std::string_view payload = std::string_view(batch).substr(header_bytes);
  const std::uint32_t length = htole32(static_cast<std::uint32_t>(payload.size()));
  const Header header{length, ~length, htole32(crc_of(payload))};
  std::memcpy(batch.data(), &header, sizeof header);
}

Contents replay(std::string_view file) {
  Contents contents{.is_cut_short = true};
  if (first_line.starts_with(file)) return contents;
  if (!file.starts_with(first_line)) {
    const bool is_a_journal = file.starts_with(first_line.substr(0, first_line.rfind(' ')));
    throw Error(Cause::invalid, is_a_journal ? "its format is of a later version" : "it is not a journal");
  }
  std::size_t at = first_line.size();
  while (file.size() - at >= sizeof(Header)) {
    Header header{};
    std::memcpy(&header, file.data() + at, sizeof header);
    const std::string_view payload = file.substr(at + sizeof header, le32toh(header.length));
    const bool has_length = header.complement == ~header.length;
    if (has_length && payload.size() < le32toh(header.length)) break;
    if (!has_length || le32toh(header.crc) != crc_of(payload) || !apply(payload, contents))
      throw Error(Cause::invalid, "it is damaged at byte " + std::to_string(at));
    at += sizeof header + payload.size();
  }
  contents.is_cut_short = contents.is_cut_short || at != file.size();
  return contents;
}

}  // namespace gb::journal
