#include "tests/fuzz/mutator.hpp"

#include <array>
#include <bit>
#include <random>
#include <vector>

namespace gb::fuzz {
namespace {

using google::protobuf::Message;
using Field = google::protobuf::FieldDescriptor;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void change(Message& message) {
    const google::protobuf::Reflection& access = *message.GetReflection();
    const Field* field = choose_field(message);
    if (field == nullptr) return;
    const bool is_message = field->cpp_type() == Field::CPPTYPE_MESSAGE;
    if (field->is_repeated()) return change_list(message, field);
    if (one_in(10)) return access.ClearField(&message, field);
    if (is_message) return change(*access.MutableMessage(&message, field));
    set_scalar(message, field);
  }

  bool one_in(std::uint64_t count) { return below(count) == 0; }

 private:
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }

  // Mostly one that is set already, or no request would ever keep its kind.
  const Field* choose_field(const Message& message) {
    std::vector<const Field*> set;
    message.GetReflection()->ListFields(message, &set);
    if (!set.empty() && !one_in(3)) return set[below(set.size())];
    const int count = message.GetDescriptor()->field_count();
    return count == 0 ? nullptr : message.GetDescriptor()->field(static_cast<int>(below(count)));
  }

  void change_list(Message& message, const Field* field) {
    const google::protobuf::Reflection& access = *message.GetReflection();
    const int size = access.FieldSize(message, field);
    const int at = static_cast<int>(below(std::max(size, 1)));
    if (size != 0 && one_in(8)) {
      for (int i = at + 1; i < size; ++i) access.SwapElements(&message, field, i - 1, i);
      return access.RemoveLast(&message, field);
    }
    if (field->cpp_type() == Field::CPPTYPE_UINT32)
      return access.AddUInt32(&message, field, static_cast<std::uint32_t>(number()));
    if (field->cpp_type() == Field::CPPTYPE_UINT64) return access.AddUInt64(&message, field, number());
    if (field->cpp_type() != Field::CPPTYPE_MESSAGE) return;
    if (size != 0 && one_in(2)) return change(*access.MutableRepeatedMessage(&message, field, at));

    Message& added = *access.AddMessage(&message, field);
    if (size != 0 && !one_in(4)) added.CopyFrom(access.GetRepeatedMessage(message, field, at));
    while (!one_in(2)) change(added);
    const int place = static_cast<int>(below(size + 1));
    for (int i = size; i > place; --i) access.SwapElements(&message, field, i - 1, i);
  }

  void set_scalar(Message& message, const Field* field) {
    const google::protobuf::Reflection& access = *message.GetReflection();
    switch (field->cpp_type()) {
      case Field::CPPTYPE_BOOL:
        return access.SetBool(&message, field, !access.GetBool(message, field));
      case Field::CPPTYPE_UINT32:
        return access.SetUInt32(&message, field, static_cast<std::uint32_t>(number()));
      case Field::CPPTYPE_UINT64:
        return access.SetUInt64(&message, field, number());
      case Field::CPPTYPE_DOUBLE:
        return access.SetDouble(&message, field, std::bit_cast<double>(number()));
      case Field::CPPTYPE_ENUM:
        return access.SetEnumValue(&message, field, static_cast<int>(below(5)));
      default:
        return access.SetString(&message, field, text(access.GetString(message, field)));
    }
  }

  // Handles and indexes are small, sizes are middling, and overflows lie beside the powers of two.
  std::uint64_t number() {
    if (one_in(2)) return below(6);
    if (one_in(2)) return below(std::uint64_t{2} << below(17));
    return (std::uint64_t{2} << below(64)) + below(3) - 1;
  }

  std::string text(std::string old) {
    constexpr std::array words{"a", "b", "$", "/", "1001/a", "0/a", "\x1b[2J", "\xc2\x9b"};
    if (one_in(2)) return words.at(below(words.size()));
    if (one_in(8)) return old.assign(250 + below(10), 'x');
    const std::size_t at = below(old.size() + 1);
    return old.replace(at, below(2), below(3), static_cast<char>(one_in(2) ? below(4) : below(256)));
  }

  std::mt19937_64 random_;
};

}  // namespace

void mutate(Message& message, unsigned seed) {
  Mutator mutator(seed);
  do {
    mutator.change(message);
  } while (mutator.one_in(2));
}

}  // namespace gb::fuzz
