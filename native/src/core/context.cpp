#include "core/context.h"

#include "core/error.h"
#include "core/view.h"

namespace opc {
namespace {

template <class T>
T read_struct(const T* theirs, const char* name) {
  T mine;
  const OpcStatus status = opc_read_struct(&mine, sizeof mine, theirs);
  if (status == OPC_ERR_INVALID) refuse("the struct_size of %s is not set", name);
  if (status) fail(status, "%s sets a field that is newer than this library", name);
  return mine;
}

void check_lengths(Span<OpcTensorInfo> infos, const int32_t* lengths, int32_t count) {
  if (!lengths) return;
  int64_t total = 0, of_lists = -1;
  for (int i = 0; i < infos.size; ++i) {
    const bool list = infos[i].flags & OPC_TENSOR_LIST;
    if (list && of_lists < 0) of_lists = lengths[i];
    if (const int64_t due = list ? of_lists : 1; lengths[i] != due) {
      refuse("%s has length %d, but must have length %d", infos[i].name, lengths[i], int(due));
    }
    total += lengths[i];
  }
  if (total != count) {
    refuse("the lengths add up to %lld, but %d tensors are given", static_cast<long long>(total),
           count);
  }
}

void check_layouts(const OpcLayout* const* layouts, int32_t count) {
  for (int slot = 0; layouts && slot < count; ++slot) {
    if (!layouts[slot]) continue;
    const OpcLayout layout = read_struct(layouts[slot], "a layout");
    if (opc_is_blocked(layout.format)) {
      fail(OPC_ERR_NO_KERNEL, "there is no kernel for the format %d", layout.format);
    }
  }
}

}  // namespace

void check_context(const OpcOpInfo& info, const OpcCall& call, const OpcContext* given) {
  if (!given) return;
  const OpcContext context = read_struct(given, "the context");
  if (context.device_type != 0 && context.device_type != OPC_DEVICE_CPU) {
    refuse("the call is for device type %d, but this library runs on the CPU", context.device_type);
  }
  if (context.stream) refuse("this library has no streams, so the stream must be NULL");
  check_lengths({info.inputs, info.num_inputs}, context.input_lengths, call.num_inputs);
  check_lengths({info.outputs, info.num_outputs}, context.output_lengths, call.num_outputs);
  check_layouts(context.input_layouts, call.num_inputs);
  check_layouts(context.output_layouts, call.num_outputs);
}

void check_coded(const Op& op, const OpcCall& call) {
  const auto check = [&](OpcDType given) {
    if (const DType dtype = from_abi(given); (dtype & kCoded) && !op.takes_coded()) {
      fail(OPC_ERR_NO_KERNEL, "there is no kernel for %s", name_of(dtype));
    }
  };
  for (int slot = 0; slot < call.num_inputs; ++slot) {
    if (call.inputs[slot]) check(call.inputs[slot]->dtype);
  }
  for (int slot = 0; slot < call.num_outputs; ++slot) {
    const OpcTensor* tensor = call.outputs[slot];
    if (tensor && tensor->ndim != OPC_INFER) check(tensor->dtype);
  }
  for (int i = 0; i < call.num_attrs; ++i) {
    if (call.attrs[i].type == OPC_VALUE_DTYPE) check(call.attrs[i].as.dtype);
  }
}

}  // namespace opc
