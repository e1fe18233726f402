// Protobuf's wire format for plain structs, on protozero. This code lives in other people's processes,
// which may bring any version of libprotobuf or no C++ runtime at all.
// A struct lists its members in fields(); a member's field number is its place in that list.
#pragma once

#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "proto/model/error.hpp"
#include "proto/model/refusal.hpp"

namespace gb::codec {

template <class M, class T>
concept Is = std::same_as<std::remove_const_t<M>, T>;

auto fields(auto& m) -> decltype(m.fields(m)) {
  return m.fields(m);
}
auto fields(Is<Size> auto& m) {
  return std::tie(m.bytes, m.millionths);
}
auto fields(Is<Share> auto& m) {
  return std::tie(m.pid, m.name, m.user, m.bytes, m.reserved);
}
auto fields(Is<Refusal> auto& m) {
  return std::tie(m.reason, m.limit, m.owner, m.device, m.device_name, m.reservation, m.wanted_bytes,
                  m.limit_bytes, m.available_bytes, m.holders, m.others_bytes, m.spill);
}
auto fields(Is<CostRule> auto& m) {
  return std::tie(m.granule_bytes, m.packed_bytes);
}
auto fields(Is<DeviceInfo> auto& m) {
  return std::tie(m.index, m.name, m.platform, m.type, m.uuid, m.pci_address, m.position, m.twin, m.vendor_id,
                  m.global_bytes, m.max_alloc_bytes, m.attachable, m.cost_rule);
}

template <class T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

// Whether a member may be left out of its message, as proto3 does with zeros. A nested message never is.
template <class T>
bool is_unset(const T& value) {
  if constexpr (Scalar<T>) return value == T{};
  if constexpr (requires { value.has_value(); }) return !value.has_value();
  if constexpr (requires { value.empty(); }) return value.empty();
  return false;
}

// Appends a field. It allocates nothing, if the writer's buffer has room.
template <class T>
void put(protozero::pbf_writer& writer, std::uint32_t number, const T& value) {
  if constexpr (Scalar<T>) {
    writer.add_uint64(number, static_cast<std::uint64_t>(value));
  } else if constexpr (Is<T, DeviceSet>) {
    writer.add_uint64(number, value.bits);
  } else if constexpr (Is<T, std::string>) {
    writer.add_bytes(number, value);
  } else if constexpr (requires { value.has_value(); }) {
    if (value) put(writer, number, *value);
  } else if constexpr (requires { value.front(); }) {
    for (const auto& element : value) put(writer, number, element);
  } else {
    const auto put_members = [&](const auto&... member) {
      // A nested writer would leave an empty message out altogether.
      if ((is_unset(member) && ...)) return writer.add_message(number, "", 0);
      protozero::pbf_writer nested(writer, number);
      [[maybe_unused]] std::uint32_t next = 0;
      ((++next, is_unset(member) ? void() : put(nested, next, member)), ...);
    };
    std::apply(put_members, fields(value));
  }
}

// protozero only asserts this.
inline void expect(const protozero::pbf_reader& reader, protozero::pbf_wire_type type) {
  if (reader.wire_type() != type) throw Error(Cause::failed, "the daemon's reply is malformed");
}

// Reads the field that the reader stands on. Fields that this build does not know are skipped.
template <class T>
void get(protozero::pbf_reader& reader, T& value) {
  if constexpr (Scalar<T>) {
    expect(reader, protozero::pbf_wire_type::varint);
    value = static_cast<T>(reader.get_uint64());
  } else if constexpr (Is<T, DeviceSet>) {
    get(reader, value.bits);
  } else if constexpr (Is<T, std::string>) {
    expect(reader, protozero::pbf_wire_type::length_delimited);
    value = reader.get_bytes();
  } else if constexpr (requires { value.emplace_back(); }) {
    get(reader, value.emplace_back());
  } else if constexpr (requires { value.has_value(); }) {
    get(reader, value.emplace());
  } else {
    expect(reader, protozero::pbf_wire_type::length_delimited);
    for (protozero::pbf_reader nested = reader.get_message(); nested.next();) {
      const bool known = std::apply(
          [&](auto&... member) {
            [[maybe_unused]] std::uint32_t next = 1;
            return ((nested.tag() == next++ && (get(nested, member), true)) || ...);
          },
          fields(value));
      if (!known) nested.skip();
    }
  }
}

}  // namespace gb::codec
