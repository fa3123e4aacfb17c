#include "core/op.h"

#include <algorithm>
#include <cstring>

namespace opc {

Default::Default(double number) : type(OPC_VALUE_FLOAT), value{type, 0, {}} { value.as.f = number; }
Default::Default(int number) : type(OPC_VALUE_INT), value{type, 0, {number}} {}
Default::Default(bool flag) : type(OPC_VALUE_BOOL), value{type, 0, {flag}} {}
Default::Default(const char* text) : type(OPC_VALUE_STRING), value{type, 0, {}} {
  value.as.s = text;
}
Default::Default(DType dtype) : type(OPC_VALUE_DTYPE), value{type, 0, {}} {
  value.as.dtype = to_abi(dtype);
}

Default Default::ints(const int64_t* values, int count) {
  Default result = required(OPC_VALUE_INTS);
  result.value = {OPC_VALUE_INTS, count, {}};
  result.value.as.ints = values;
  return result;
}

Default Default::required(int32_t type) {
  Default result(0);
  result.type = type;
  result.value = {};
  return result;
}

Op::Op(const char* name, const char* summary) {
  info_.name = name;
  info_.summary = summary;
}

Op& Op::input(const char* name, const char* description, uint32_t flags) {
  inputs_.push_back({name, description, flags, nullptr});
  return *this;
}

Op& Op::output(const char* name, const char* description, uint32_t flags, const char* updates) {
  outputs_.push_back({name, description, flags, updates});
  return *this;
}

Op& Op::attr(const char* name, const Default& value, const char* description, const char* choices) {
  attrs_.push_back({name, description, value.type, value.value, choices});
  return *this;
}

Op& Op::count_attr(const char* name) {
  info_.count_attr = name;
  return *this;
}

Op& Op::contract(const char* name) {
  info_.contract = name;
  return *this;
}

Op& Op::elementwise() {
  info_.flags |= OPC_OP_ELEMENTWISE;
  return *this;
}

Op& Op::coded() {
  takes_coded_ = true;
  return *this;
}

void Op::plan(Planner function) {
  planner_ = function;
  info_.inputs = inputs_.data();
  info_.num_inputs = int32_t(inputs_.size());
  info_.outputs = outputs_.data();
  info_.num_outputs = int32_t(outputs_.size());
  info_.attrs = attrs_.data();
  info_.num_attrs = int32_t(attrs_.size());
}

Op& Registry::add(const char* name, const char* summary) {
  ops_.push_back(new Op(name, summary));
  return *ops_.back();
}

void Registry::sort() {
  std::sort(ops_.begin(), ops_.end(), [](const Op* a, const Op* b) {
    return std::strcmp(a->info().name, b->info().name) < 0;
  });
}

}  // namespace opc
