#include "core/plan.h"

#include <algorithm>
#include <cstring>

#include "core/executor.h"
#include "core/threads.h"

namespace opc {
namespace {

using Infos = Span<OpcTensorInfo>;

int count_lists(Infos infos) {
  return int(std::count_if(infos.begin(), infos.end(),
                           [](const OpcTensorInfo& info) { return info.flags & OPC_TENSOR_LIST; }));
}

// Finds the description of a slot, given that the lists stand together and are interleaved.
const OpcTensorInfo& describe(Infos infos, int slot, int list_length) {
  const int lists = count_lists(infos);
  int first = 0;
  while (first < infos.size && !(infos[first].flags & OPC_TENSOR_LIST)) ++first;
  if (slot < first) return infos[slot];
  if (slot < first + lists * list_length) return infos[first + (slot - first) % lists];
  return infos[slot - lists * (list_length - 1)];
}

void check_reach(const View& view) {
  double reach = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    reach += double(view.shape[axis]) * __builtin_fabs(double(view.strides[axis]));
  }
  if (reach > 0x1p59) refuse("the strides of %s reach beyond any address space", view.name);
}

View make_view(const OpcTensor& tensor, const char* name, Place place) {
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank) {
    refuse("%s has rank %d, but the rank must be 0 to %d", name, tensor.ndim, kMaxRank);
  }
  if (tensor.ndim > 0 && !tensor.shape) fail(OPC_ERR_NULL, "the shape of %s is NULL", name);
  if (tensor.device_type != OPC_DEVICE_CPU) {
    refuse("%s is on device type %d, but this library runs on the CPU", name, tensor.device_type);
  }
  View view{name, place, from_abi(tensor.dtype), {}, {}};
  if (tensor.dtype.code == OPC_COMPLEX) {
    fail(OPC_ERR_NO_KERNEL, "%s is complex%d, for which there is no kernel", name,
         tensor.dtype.bits);
  }
  if (!view.dtype) {
    refuse("%s has an unknown dtype: code %d, %d bits, %d lanes", name, tensor.dtype.code,
           tensor.dtype.bits, tensor.dtype.lanes);
  }
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (tensor.shape[axis] < 0) refuse("axis %d of %s has a negative length", axis, name);
    view.shape.push_back(tensor.shape[axis]);
  }
  const bool empty = view.count() == 0;
  view.set_dense_strides();
  if (tensor.strides && !empty) {
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      if (view.shape[axis] > 1) view.strides[axis] = tensor.strides[axis];
    }
    check_reach(view);
    if ((view.dtype & kPacked) && !view.is_dense()) {
      refuse("%s is %s, so it must be dense", name, name_of(view.dtype));
    }
  }
  return view;
}

OpcExecutor::Slot slot_of(const View& view) {
  return {view.name, view.count() > 0 ? size_of(view.dtype) : 0};
}

bool is_choice(const char* text, const char* choices) {
  const std::string list = std::string(",") + choices + ",";
  return !std::strchr(text, ',') && list.find(std::string(",") + text + ",") != std::string::npos;
}

void check_attr(const OpcAttrInfo& info, const OpcValue& value) {
  static const char* const kTypes[] = {"nothing",  "an integer", "a float",         "a bool",
                                       "a string", "a dtype",    "an integer list", "a float list"};
  if (value.type == OPC_VALUE_NONE) refuse("the attribute %s has no value", info.name);
  if (value.type != info.type) refuse("the attribute %s must be %s", info.name, kTypes[info.type]);
  if (info.type == OPC_VALUE_INTS || info.type == OPC_VALUE_FLOATS) {
    if (value.count < 0) refuse("the attribute %s has a negative length", info.name);
    const bool null = info.type == OPC_VALUE_INTS ? !value.as.ints : !value.as.floats;
    if (value.count > 0 && null) fail(OPC_ERR_NULL, "the attribute %s is NULL", info.name);
  } else if (info.type == OPC_VALUE_STRING) {
    if (!value.as.s) fail(OPC_ERR_NULL, "the attribute %s is NULL", info.name);
    if (info.choices && !is_choice(value.as.s, info.choices)) {
      refuse("the attribute %s must be one of %s", info.name, info.choices);
    }
  } else if (info.type == OPC_VALUE_DTYPE && value.as.dtype.code == OPC_COMPLEX) {
    fail(OPC_ERR_NO_KERNEL, "%s is complex, for which there is no kernel", info.name);
  } else if (info.type == OPC_VALUE_DTYPE && !from_abi(value.as.dtype)) {
    refuse("the attribute %s is an unknown dtype", info.name);
  }
}

}  // namespace

Plan::Plan(const OpcOpInfo& info, const OpcCall& call, OpcExecutor& executor)
    : info_(info), call_(call), executor_(executor), threads_(thread_count()) {
  if (call.num_inputs > 0 && !call.inputs) fail(OPC_ERR_NULL, "inputs is NULL");
  if (call.num_outputs > 0 && !call.outputs) fail(OPC_ERR_NULL, "outputs is NULL");
  if (call.num_attrs > 0 && !call.attrs) fail(OPC_ERR_NULL, "attrs is NULL");
  check_counts();
  // As in aclnn, a null pointer is reported before any other fault of a tensor.
  for (int slot = 0; slot < call.num_inputs; ++slot) {
    if (has(slot) || input_info(slot).flags & OPC_TENSOR_OPTIONAL) continue;
    fail(OPC_ERR_NULL, "%s is NULL", input_info(slot).name);
  }
  for (int slot = 0; slot < call.num_outputs; ++slot) {
    if (wants(slot) || output_info(slot).flags & OPC_TENSOR_OPTIONAL) continue;
    fail(OPC_ERR_NULL, "%s is NULL", output_info(slot).name);
  }
  for (int i = 0; i < info.num_attrs; ++i) check_attr(info.attrs[i], call.attrs[i]);
  if (info.count_attr && i64(info.count_attr) != 0 && i64(info.count_attr) != list_length_) {
    refuse("%s is %lld, but the lists have length %d", info.count_attr,
           static_cast<long long>(i64(info.count_attr)), list_length_);
  }
  executor.op = call.op;
  executor.inputs.resize(call.num_inputs);
  executor.outputs.resize(call.num_outputs);
  for (int slot = 0; slot < call.num_inputs; ++slot) {
    if (has(slot)) executor.inputs[slot] = slot_of(input(slot));
  }
}

void Plan::check_counts() {
  const int lists = count_lists({info_.inputs, info_.num_inputs});
  const int64_t listed = int64_t{call_.num_inputs} - (info_.num_inputs - lists);
  if (lists == 0 && listed != 0) {
    refuse("%d inputs are expected, but %d are given", info_.num_inputs, call_.num_inputs);
  }
  if (lists > 0) {
    if (listed < lists || listed % lists) {
      refuse("%d inputs do not make %d non-empty lists of one length and %d other inputs",
             call_.num_inputs, lists, info_.num_inputs - lists);
    }
    list_length_ = int(listed / lists);
  }
  const int outputs =
      info_.num_outputs + count_lists({info_.outputs, info_.num_outputs}) * (list_length_ - 1);
  if (call_.num_outputs != outputs) {
    refuse("%d outputs are expected, but %d are given", outputs, call_.num_outputs);
  }
  if (call_.num_attrs != info_.num_attrs) {
    refuse("%d attributes are expected, but %d are given", info_.num_attrs, call_.num_attrs);
  }
}

const OpcTensorInfo& Plan::input_info(int slot) const {
  return describe({info_.inputs, info_.num_inputs}, slot, list_length_);
}

const OpcTensorInfo& Plan::output_info(int slot) const {
  return describe({info_.outputs, info_.num_outputs}, slot, list_length_);
}

View Plan::input(int slot) const {
  if (!has(slot)) fail(OPC_ERR_NULL, "%s is NULL", input_info(slot).name);
  return make_view(*call_.inputs[slot], input_info(slot).name, {Place::kInput, slot, 0});
}

std::vector<View> Plan::inputs() const {
  std::vector<View> views;
  views.reserve(input_count());
  for (int slot = 0; slot < input_count(); ++slot) {
    if (has(slot)) views.push_back(input(slot));
  }
  return views;
}

std::vector<int64_t> Plan::const_ints(int slot) const {
  const View view = input(slot);
  require_dtype(view, kInt32 | kInt64);
  // The amounts of a pad alone may come as a table, with a row for each axis.
  const int most = std::strcmp(view.name, "paddings") == 0 ? 2 : 1;
  if (view.rank() > most)
    refuse("%s has rank %d, but the most is %d", view.name, view.rank(), most);
  const int64_t width = view.rank() == 2 ? view.shape[1] : 1;
  const char* data = Run(call_, nullptr, nullptr).data(view);
  if (!data && view.count() > 0) fail(OPC_ERR_NULL, "the data of %s is NULL", view.name);
  std::vector<int64_t> values(view.count());
  dispatch<kInt32 | kInt64>(view.dtype, [&](auto value) {
    for (int64_t i = 0; i < view.count(); ++i) {
      const int64_t at = i / width * view.strides[0] + i % width * view.strides[1];
      std::memcpy(&value, data + at * size_of(view.dtype), sizeof value);
      values[i] = value;
    }
  });
  return values;
}

View Plan::output(int slot, const Shape& shape, DType dtype) {
  if (!wants(slot)) return scratch(shape, dtype);
  OpcTensor& tensor = *call_.outputs[slot];
  const char* name = output_info(slot).name;
  if (tensor.ndim == OPC_INFER) {
    if (!tensor.shape) fail(OPC_ERR_NULL, "the shape of %s is NULL", name);
    if (tensor.strides) refuse("%s is to be inferred, so its strides must be NULL", name);
    tensor.ndim = shape.rank;
    tensor.dtype = to_abi(dtype);
    std::copy(shape.dims, shape.dims + shape.rank, tensor.shape);
  }
  const View view = make_view(tensor, name, {Place::kOutput, slot, 0});
  require_dtype(view, dtype);
  require_shape(view, shape);
  for (int axis = 0; axis < shape.rank && shape.count() > 0; ++axis) {
    if (view.strides[axis] != 0) continue;
    refuse("%s has stride 0 on axis %d, so its elements overlap", name, axis);
  }
  executor_.outputs[slot] = slot_of(view);
  return view;
}

DType Plan::given_dtype(int slot) const {
  if (!wants(slot)) return kNoDType;
  const OpcTensor& tensor = *call_.outputs[slot];
  return tensor.ndim == OPC_INFER ? kNoDType : from_abi(tensor.dtype);
}

const OpcValue& Plan::attr(const char* name, int32_t type) const {
  for (int i = 0; i < info_.num_attrs; ++i) {
    if (info_.attrs[i].type == type && !std::strcmp(info_.attrs[i].name, name)) {
      return call_.attrs[i];
    }
  }
  fail(OPC_ERR_INTERNAL, "the kernel reads %s, which is not declared with that type", name);
}

bool Plan::is(const char* name, const char* choice) const {
  return !std::strcmp(attr(name, OPC_VALUE_STRING).as.s, choice);
}

DType Plan::dtype(const char* name) const { return from_abi(attr(name, OPC_VALUE_DTYPE).as.dtype); }

Span<int64_t> Plan::ints(const char* name) const {
  const OpcValue& value = attr(name, OPC_VALUE_INTS);
  return {value.as.ints, value.count};
}

Span<double> Plan::floats(const char* name) const {
  const OpcValue& value = attr(name, OPC_VALUE_FLOATS);
  return {value.as.floats, value.count};
}

View Plan::scratch(const Shape& shape, DType dtype) {
  View view{"the workspace", {Place::kWorkspace, 0, executor_.scratch_bytes}, dtype, shape, {}};
  executor_.scratch_bytes += round_up(shape.count() * size_of(dtype), 64);
  if (executor_.scratch_bytes > int64_t{1} << 61) refuse("the workspace would be too large");
  view.set_dense_strides();
  return view;
}

void Plan::reserve_temporary(int64_t bytes) {
  executor_.temporary_bytes = std::max(executor_.temporary_bytes, round_up(bytes, 64));
}

void Plan::adopt(Step* step) { executor_.steps.push_back(std::unique_ptr<Step>(step)); }

}  // namespace opc
