#include "client/cli/render/json.hpp"

#include <nlohmann/json.hpp>

#include "proto/model/error.hpp"

namespace gb::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Json = nlohmann::ordered_json;

Json object_of(const Message& message);

// Reports repeat nothing but messages.
Json value_of(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (field->is_repeated()) {
    Json list = Json::array();
    for (int i = 0; i < reflection.FieldSize(message, field); ++i)
      list.push_back(object_of(reflection.GetRepeatedMessage(message, field, i)));
    return list;
  }
  if (field->has_presence() && !reflection.HasField(message, field)) return nullptr;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_UINT32:
      return reflection.GetUInt32(message, field);
    case FieldDescriptor::CPPTYPE_UINT64:
      return reflection.GetUInt64(message, field);
    case FieldDescriptor::CPPTYPE_BOOL:
      return reflection.GetBool(message, field);
    case FieldDescriptor::CPPTYPE_STRING:
      return reflection.GetString(message, field);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return object_of(reflection.GetMessage(message, field));
    default:
      throw Error(Cause::failed, "no JSON form for the field " + field->full_name());
  }
}

Json object_of(const Message& message) {
  Json object = Json::object();
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i)
    object[type.field(i)->name()] = value_of(message, type.field(i));
  return object;
}

}  // namespace

std::string to_json(const Message& message) {
  return object_of(message).dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace gb::cli
