// Each release's schemas, as protoc compiled them then, against today's.
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include "daemon/journal/journal.pb.h"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

namespace protobuf = google::protobuf;
using Field = protobuf::FieldDescriptor;

class ReleasedSchemas : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    protobuf::FileDescriptorSet schemas;
    ASSERT_TRUE(schemas.ParseFromString(
        read_file(GPUBUDGET_FIXTURES "/0." + GetParam() + "/schemas.pb", mib).value_or("")));
    for (const auto& file : schemas.file()) ASSERT_NE(released.BuildFile(file), nullptr);
  }

  protobuf::DescriptorPool released;
};
INSTANTIATE_TEST_SUITE_P(Minor, ReleasedSchemas, testing::Values("1", "2"),
                         [](const auto& each) { return each.param; });

void expect_same_declarations(const protobuf::Descriptor& type) {
  SCOPED_TRACE(type.full_name());
  const auto declarations = [](const protobuf::Descriptor& of) {
    protobuf::DescriptorProto message;
    of.CopyTo(&message);
    Words all;
    for (auto& field : *message.mutable_field()) {
      field.clear_json_name();  // protoc derives it from the name, and stores it only in a descriptor set
      all.push_back(one_line_text(field));
    }
    for (const auto& choices : message.enum_type())
      std::ranges::transform(choices.value(), std::back_inserter(all), one_line_text);
    return all;
  };
  const protobuf::Descriptor* now =
      protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(type.full_name());
  ASSERT_NE(now, nullptr);
  EXPECT_THAT(declarations(*now), testing::IsSupersetOf(declarations(type)));
  for (int i = 0; i < type.nested_type_count(); ++i) expect_same_declarations(*type.nested_type(i));
}

// The names count too: they are the JSON keys.
TEST_P(ReleasedSchemas, EveryFieldOfTheWireKeepsItsNameNumberAndType) {
  const protobuf::FileDescriptor* wire = released.FindFileByName("proto/wire/gpubudget.proto");
  ASSERT_NE(wire, nullptr);
  for (int i = 0; i < wire->message_type_count(); ++i) expect_same_declarations(*wire->message_type(i));
}

std::string_view encoding_of(const Field& field) {
  switch (field.type()) {
    case Field::TYPE_BOOL:
    case Field::TYPE_ENUM:
    case Field::TYPE_UINT32:
    case Field::TYPE_UINT64:
      return "varint";
    case Field::TYPE_BYTES:
    case Field::TYPE_MESSAGE:
    case Field::TYPE_STRING:
      return "length-delimited";
    default:
      return field.type_name();
  }
}

// A message may be carried as bytes, and a field that is no longer read may be reserved.
void expect_readable(const protobuf::Descriptor& written, const protobuf::Descriptor& read) {
  for (int i = 0; i < written.field_count(); ++i) {
    const Field& then = *written.field(i);
    if (read.IsReservedNumber(then.number())) continue;
    SCOPED_TRACE(then.full_name());
    const Field* now = read.FindFieldByNumber(then.number());
    ASSERT_NE(now, nullptr) << "its number is neither used nor reserved";
    EXPECT_EQ(encoding_of(*now), encoding_of(then));
    EXPECT_EQ(now->is_repeated(), then.is_repeated());
    if (now->message_type() != nullptr) {
      ASSERT_NE(then.message_type(), nullptr);
      expect_readable(*then.message_type(), *now->message_type());
    }
    if (now->enum_type() == nullptr || then.enum_type() == nullptr) continue;
    for (int choice = 0; choice < then.enum_type()->value_count(); ++choice)
      EXPECT_NE(now->enum_type()->FindValueByNumber(then.enum_type()->value(choice)->number()), nullptr);
  }
}

// Names are not stored, and so may change.
TEST_P(ReleasedSchemas, EveryFieldOfTheJournalKeepsItsNumberAndEncodingOrIsReserved) {
  for (const auto& [name, now] : {std::pair{"gb.journal.Batch", journal::Batch::descriptor()},
                                  {"gb.journal.Record", journal::Record::descriptor()}}) {
    const protobuf::Descriptor* then = released.FindMessageTypeByName(name);
    ASSERT_NE(then, nullptr);
    expect_readable(*then, *now);
  }
}

}  // namespace
}  // namespace gb::test
