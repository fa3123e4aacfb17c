// The C ABI of the test library. A plan keeps nothing, so a run validates its call again.
#include <dlfcn.h>

#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <exception>

#include "op.h"

bool planted(const char* name) {
  static const std::string stem = [] {
    Dl_info self;
    dladdr(reinterpret_cast<void*>(planted), &self);
    const std::string path = self.dli_fname, file = path.substr(path.rfind('/') + 1);
    return file.substr(0, file.find('.'));
  }();
  const char* chosen = std::getenv("OPCONFORM_MUTANT");
  return std::strcmp(chosen ? chosen : stem.c_str(), name) == 0;
}

int64_t trapping_divide(int64_t a, int64_t b, int64_t most) {
  if (b == 0 || (b == -1 && a < -most)) std::raise(SIGFPE);
  return a / b;
}

namespace {

thread_local const char* last_error = "";

const std::vector<Op>& ops() {
  static const std::vector<Op> all = [] {
    std::vector<Op> found = elementwise_ops();
    for (const Op& op : slice_ops()) found.push_back(op);
    return found;
  }();
  return all;
}

View view_of(const OpcTensor& tensor, bool needs_data) {
  require(0 <= tensor.ndim && tensor.ndim <= OPC_MAX_RANK, "the rank must be from 0 to 8");
  require(tensor.shape || !tensor.ndim, "a shape is NULL", OPC_ERR_NULL);
  View view;
  view.present = true;
  view.type = type_of(tensor.dtype);
  view.storage = static_cast<char*>(tensor.data);
  view.first = view.storage + tensor.byte_offset;
  view.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  for (int64_t length : view.shape) require(length >= 0, "a dimension is negative");
  view.strides = dense_strides(view.shape);
  if (tensor.strides) view.strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  require(tensor.data || !needs_data || !view.size(), "a tensor has no data", OPC_ERR_NULL);
  return view;
}

const Op& op_of(const OpcCall* call) {
  require(call, "the call is NULL", OPC_ERR_NULL);
  require(0 <= call->op && call->op < opc_op_count(), "no such operator");
  const Op& op = ops()[call->op];
  require(call->num_inputs == int(op.inputs.size()) &&
              call->num_outputs == int(op.outputs.size()) &&
              call->num_attrs == int(op.attrs.size()),
          "wrong number of arguments");
  return op;
}

Call read_call(const Op& op, const OpcCall& raw, bool running) {
  Call call;
  call.attrs = raw.attrs;
  for (int i = 0; i < raw.num_inputs; ++i) {
    const uint32_t flags = op.inputs[i].flags;
    const OpcTensor* input = raw.inputs[i];
    require(input || flags & OPC_TENSOR_OPTIONAL, "an input is NULL", OPC_ERR_NULL);
    call.in.push_back(input ? view_of(*input, running || flags & OPC_TENSOR_CONST) : View{});
  }
  for (int i = 0; i < raw.num_outputs; ++i) {
    require(raw.outputs[i], "an output is NULL", OPC_ERR_NULL);
    const bool inferred = !running && raw.outputs[i]->ndim == OPC_INFER;
    call.out.push_back(inferred ? View{} : view_of(*raw.outputs[i], running));
  }
  return call;
}

Plan checked_plan(const Op& op, const Call& call) {
  const Plan plan = op.plan(call);
  for (size_t i = 0; i < call.out.size(); ++i) {
    const View& given = call.out[i];
    if (!given.present) continue;
    require(given.shape == plan.outputs[i].shape, "an output has the wrong shape");
    require(given.type == plan.outputs[i].type, "an output has the wrong dtype");
  }
  return plan;
}

void set_flush_to_zero() {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
  uint64_t control;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

template <class Body>
OpcStatus guarded(Body body) {
  OpcStatus status = OPC_OK;
  std::fenv_t callers;
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  try {
    body();
  } catch (const Refusal& refusal) {
    last_error = refusal.reason;
    status = refusal.status;
  } catch (const std::exception&) {
    last_error = "out of memory or threads";
    status = OPC_ERR_INTERNAL;
  }
  std::fesetenv(&callers);
  return status;
}

}  // namespace

int32_t opc_abi_version(void) { return OPC_ABI_VERSION; }

int32_t opc_op_count(void) { return int32_t(ops().size()); }

const OpcOpInfo* opc_op_info(int32_t index) {
  static const std::vector<OpcOpInfo> infos = [] {
    std::vector<OpcOpInfo> found;
    for (const Op& op : ops()) {
      found.push_back({op.name, "A kernel for testing the harness.", op.inputs.data(),
                       int32_t(op.inputs.size()), op.outputs.data(), int32_t(op.outputs.size()),
                       op.attrs.data(), int32_t(op.attrs.size()), op.flags, nullptr, nullptr});
    }
    return found;
  }();
  return 0 <= index && index < opc_op_count() ? &infos[index] : nullptr;
}

OpcStatus opc_plan(const OpcCall* raw, uint64_t* workspace_size, OpcExecutor** executor) {
  return guarded([&] {
    require(workspace_size && executor, "a result pointer is NULL", OPC_ERR_NULL);
    const Op& op = op_of(raw);
    const Plan plan = checked_plan(op, read_call(op, *raw, false));
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      OpcTensor& output = *raw->outputs[i];
      if (output.ndim != OPC_INFER) continue;
      const Spec& spec = plan.outputs[i];
      output.ndim = int32_t(spec.shape.size());
      output.dtype = dtype_of(spec.type);
      std::copy(spec.shape.begin(), spec.shape.end(), output.shape);
    }
    *workspace_size = plan.workspace;
    *executor = nullptr;
  });
}

OpcStatus opc_run(const OpcExecutor*, const OpcCall* raw, void* workspace, uint64_t size) {
  const OpcStatus status = guarded([&] {
    const Op& op = op_of(raw);
    Call call = read_call(op, *raw, true);
    const uint64_t needed = checked_plan(op, call).workspace;
    require(workspace || !needed, "the workspace is NULL", OPC_ERR_NULL);
    require(size >= needed, "the workspace is too small");
    call.workspace = static_cast<char*>(workspace);
    op.run(call);
  });
  if (status == OPC_OK && planted("leaves-ftz") && !std::strcmp(ops()[raw->op].name, "sigmoid")) {
    set_flush_to_zero();
  }
  return status;
}

void opc_release(OpcExecutor*) {}

const char* opc_last_error(void) { return last_error; }
