// The two phases. The first is opc_plan(); the second queues opc_run() for the synchronize call.
#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>

#include "api.h"
#include "descriptors.h"
#include "kernels.h"
#include "mishaps.h"
#include "restrictions.h"

namespace aclcpu {
namespace {

constexpr int kFault = ACL_ERROR_RT_VECTOR_CORE_EXCEPTION;
constexpr int kNoKernel = ACLNN_ERR_INNER_FIND_KERNEL_ERROR;

// A kernel's tensor: the caller's, on the device, or one that the stand-in keeps in `host`.
struct Slot {
  const void* handle = nullptr;
  Tensor described;
  std::vector<int64_t> host;
  OpcTensor abi;
  bool is_output = false;
};

int64_t count_of(const OpcTensor& tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.ndim; ++axis) count *= tensor.shape[axis];
  return count;
}

void bind(Slot& slot, int device) {
  if (!is_alive(slot.handle)) misuse(kFault, "an aclTensor was destroyed before its work ran");
  const Tensor& tensor = slot.described;
  long double stored = 1, last = tensor.offset;  // wide, so that no product wraps
  for (const int64_t extent : tensor.storage) stored *= extent;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] == 0) return;
    last += (tensor.shape[axis] - 1.0L) * tensor.strides[axis];
  }
  if (last >= stored) {
    misuse(kFault, "a view reaches element %.0Lf of a storage of %.0Lf", last, stored);
  }
  const int width = slot.abi.dtype.bits / 8;
  const uint64_t bytes = stored < 0x1p59L ? uint64_t(stored) * width : UINT64_MAX;
  slot.abi.data = resolve(tensor.data, bytes, device, "a tensor's data", kFault);
  if (uintptr_t(tensor.data) % 32) misuse(kFault, "a tensor's data is not aligned to 32 bytes");
  slot.abi.byte_offset = tensor.offset * width;
}

class Executor : public Object {
 public:
  static constexpr Kind kKind = Kind::kExecutor;

  explicit Executor(const char* first_phase) : function(first_phase) {
    function.resize(function.size() - std::strlen("GetWorkspaceSize"));
  }

  ~Executor() override {
    if (planned_) kernels().release(plan_);
  }

  void plan(const Call& call) {
    const auto found = kernels().by_contract.find(call.kernel);
    if (found == kernels().by_contract.end()) {
      // expectations/aclnn-cpu.toml accepts the first wording only.
      if (kernels().bundled) fail(kNoKernel, "no kernel is bundled for %s", call.kernel);
      fail(kNoKernel, "there is no %s kernel", call.kernel);
    }
    const OpcOpInfo& info = *kernels().op_info(found->second);
    for (const Operand& operand : call.inputs) add(operand, inputs_);
    interleave_lists(call);
    while (int(inputs_.size()) < info.num_inputs) inputs_.push_back(nullptr);
    const size_t first_output = slots_.size();
    for (const Operand& operand : call.outputs) add(operand, outputs_);
    for (size_t i = first_output; i < slots_.size(); ++i) mark_output(slots_[i]);
    set_attrs(info, call);
    call_ = {found->second,  int32_t(inputs_.size()), int32_t(outputs_.size()),
             info.num_attrs, inputs_.data(),          outputs_.data(),
             attrs_.data()};
    if (const OpcStatus status = kernels().plan(&call_, &workspace_size, &plan_)) {
      fail(status == OPC_ERR_INVALID ? call.refusal : status, "%s", kernels().last_error());
    }
    planned_ = true;
    for (Slot& slot : slots_) finish(slot);
  }

  void run(void* workspace, int device) {
    if (!planned_) return;
    for (Slot& slot : slots_) {
      if (slot.handle) bind(slot, device);
      if (slot.handle) fault_if_asked(count_of(slot.abi));
    }
    char* memory = nullptr;
    if (workspace_size)
      memory = resolve(workspace, workspace_size, device, "the workspace", kFault);
    if (uintptr_t(memory) % 64) misuse(kFault, "the workspace is not aligned to 64 bytes");
    if (const OpcStatus status = kernels().run(plan_, &call_, memory, workspace_size)) {
      fail(kFault, "%s failed with %d: %s", function.c_str(), status, kernels().last_error());
    }
    for (const Slot& slot : slots_) {
      if (!slot.is_output || !slot.abi.data) continue;
      finish_on_chip(function, slot.described, slot.abi, room_from(slot.described.data));
    }
  }

  std::string function;
  uint64_t workspace_size = 0;
  bool repeatable = false;

 private:
  void add(const Operand& operand, std::vector<OpcTensor*>& side) {
    if (operand.form == Operand::kList) {
      for (const void* member : find<List>(operand.handle).members) side.push_back(given(member));
    } else if (operand.form == Operand::kSqueezed) {
      side.push_back(squeezed(given(operand.handle), int64_t(operand.number)));
    } else if (operand.form != Operand::kEnd) {
      side.push_back(operand.form == Operand::kTensor ? given(operand.handle) : made(operand));
    }
  }

  // The ABI takes the members of several lists in turns. Those lists come first.
  void interleave_lists(const Call& call) {
    size_t lists = 0, length = 0;
    for (; call.inputs[lists].form == Operand::kList; ++lists) {
      const size_t own = find<List>(call.inputs[lists].handle).members.size();
      if (lists && own != length) fail(ACLNN_ERR_PARAM_INVALID, "the lists differ in length");
      length = own;
    }
    const std::vector<OpcTensor*> in_rows = inputs_;
    for (size_t i = 0; i < lists * length; ++i)
      inputs_[i] = in_rows[i % lists * length + i / lists];
  }

  void mark_output(Slot& slot) const {
    slot.is_output = slot.handle;
    if (!slot.handle || !ignores_output_strides(function)) return;
    int64_t dense = 1;
    for (int axis = slot.abi.ndim; axis--; dense *= slot.abi.shape[axis]) {
      slot.abi.strides[axis] = dense;
    }
  }

  OpcTensor* given(const void* handle) {
    if (!handle) return nullptr;
    Slot& slot = slots_.emplace_back();
    slot.handle = handle;
    Tensor& tensor = slot.described = find<Tensor>(handle);
    slot.abi = {nullptr,
                OPC_DEVICE_CPU,
                0,
                int32_t(tensor.shape.size()),
                to_opc(tensor.dtype),
                tensor.shape.data(),
                tensor.strides.data(),
                0};
    return &slot.abi;
  }

  static OpcTensor* squeezed(OpcTensor* tensor, int64_t axis) {
    if (!tensor || tensor->ndim == 0) return tensor;
    if (axis < 0) axis += tensor->ndim;
    if (axis < 0 || axis >= tensor->ndim || tensor->shape[axis] != 1) {
      fail(ACLNN_ERR_PARAM_INVALID, "out does not keep the reduced axis with length 1");
    }
    // The axis goes to the end, where it is out of the kernel's sight.
    for (int64_t* dims : {tensor->shape, tensor->strides}) {
      std::rotate(dims + axis, dims + axis + 1, dims + tensor->ndim);
    }
    --tensor->ndim;
    return tensor;
  }

  OpcTensor* made(const Operand& operand) {
    const OpcTensor* first = inputs_.empty() ? nullptr : inputs_[0];
    Slot& slot = slots_.emplace_back();
    slot.described.shape.resize(OPC_MAX_RANK);
    slot.host.resize(1);
    OpcTensor& abi = slot.abi;
    abi = {nullptr, OPC_DEVICE_CPU, 0, 0, to_opc(ACL_INT64), slot.described.shape.data(), nullptr,
           0};
    if (operand.form == Operand::kScratch) {
      abi.ndim = OPC_INFER;
    } else if (operand.form == Operand::kScalars) {
      const auto list = look_up(operand.handle, Kind::kScalarList);
      const std::vector<const void*>& members = static_cast<List&>(*list).members;
      if (first && is_float(first->dtype)) {
        abi.dtype = first->dtype.bits == 64 ? first->dtype : to_opc(ACL_FLOAT);
      }
      slot.host.resize(members.size());
      for (size_t i = 0; i < members.size(); ++i) {
        write_number(value_of(static_cast<const aclScalar*>(members[i])), abi.dtype,
                     reinterpret_cast<char*>(slot.host.data()) + i * abi.dtype.bits / 8);
      }
      abi.ndim = 1;
      abi.shape[0] = int64_t(members.size());
    } else if (operand.form != Operand::kInts && operand.form != Operand::kAllAxes) {
      if (operand.form != Operand::kAxis && first) abi.dtype = first->dtype;
      if (operand.form == Operand::kFactor && is_float(abi.dtype) && abi.dtype.bits == 16) {
        abi.dtype = to_opc(ACL_FLOAT);
      }
      write_number(operand.number, abi.dtype, slot.host.data());
    } else {
      slot.host.resize(first ? first->ndim : 0);
      std::iota(slot.host.begin(), slot.host.end(), 0);
      if (operand.form == Operand::kInts) slot.host = find<IntArray>(operand.handle).values;
      abi.ndim = 1;
      abi.shape[0] = int64_t(slot.host.size());
    }
    abi.data = slot.host.data();
    return &abi;
  }

  static void finish(Slot& slot) {
    if (slot.handle) {
      bool backwards = slot.described.offset < 0;
      for (const int64_t stride : slot.described.strides) backwards |= stride < 0;
      if (backwards) fail(ACLNN_ERR_PARAM_INVALID, "a stride or an offset is negative");
      return;
    }
    slot.host.resize(count_of(slot.abi));  // a scratch output has a shape only now
    slot.abi.data = slot.host.data();
  }

  void set_attrs(const OpcOpInfo& info, const Call& call) {
    for (int i = 0; i < info.num_attrs; ++i) attrs_.push_back(info.attrs[i].default_value);
    for (const Attr& attr : call.attrs) {
      if (!attr.name) break;
      int i = 0;
      while (i < info.num_attrs && std::strcmp(info.attrs[i].name, attr.name)) ++i;
      if (i == info.num_attrs) fail(kNoKernel, "%s has no attribute %s", info.name, attr.name);
      attrs_[i] = typed(attr, info.attrs[i].type);
    }
  }

  OpcValue typed(const Attr& attr, int32_t type) {
    OpcValue value{attr.text ? OPC_VALUE_STRING : type, 0, {}};
    if (attr.ints.size >= 0) {
      value = {OPC_VALUE_INTS, int32_t(attr.ints.size), {}};
      value.as.ints = lists_.emplace_back(attr.ints.data, attr.ints.data + attr.ints.size).data();
      return value;
    }
    if (attr.text) {
      value.as.s = texts_.emplace_back(attr.text).c_str();
    } else if (type == OPC_VALUE_FLOAT) {
      value.as.f = attr.number;
    } else if (type == OPC_VALUE_DTYPE) {
      value.as.dtype = to_opc(aclDataType(int(attr.number)));
    } else {
      write_number(attr.number, to_opc(ACL_INT64), &value.as.i);
    }
    if (value.type == OPC_VALUE_INTS) {
      value.count = 1;
      value.as.ints = lists_.emplace_back(1, value.as.i).data();
    }
    return value;
  }

  // Deques, because `call_` points into their elements.
  std::deque<Slot> slots_;
  std::deque<std::string> texts_;
  std::deque<std::vector<int64_t>> lists_;
  std::vector<OpcTensor*> inputs_, outputs_;
  std::vector<OpcValue> attrs_;
  OpcCall call_;
  OpcExecutor* plan_ = nullptr;
  bool planned_ = false;
};

}  // namespace

aclnnStatus first_phase(const char* function, uint64_t* workspace_size, aclOpExecutor** executor,
                        Parameters parameters, Call (*describe)(const void*),
                        const void* arguments) noexcept {
  return guarded(function, [&] {
    if (!workspace_size) fail(ACLNN_ERR_PARAM_NULLPTR, "workspaceSize is NULL");
    if (!executor) fail(ACLNN_ERR_PARAM_NULLPTR, "executor is NULL");
    const Call call = describe(arguments);
    const auto made = std::make_shared<Executor>(function);
    if (call.kernel) {
      made->plan(call);
      check_on_chip(made->function, call, parameters);
    }
    *workspace_size = made->workspace_size;
    *executor = static_cast<aclOpExecutor*>(enrol(Kind::kExecutor, made));
  });
}

aclnnStatus second_phase(const char* function, void* workspace, uint64_t workspace_size,
                         aclOpExecutor* executor, aclrtStream stream) noexcept {
  return guarded(function, [&] {
    const auto plan = std::static_pointer_cast<Executor>(look_up(executor, Kind::kExecutor));
    if (!plan->repeatable) drop(executor);
    if (workspace_size && !workspace) fail(ACLNN_ERR_PARAM_NULLPTR, "the workspace is NULL");
    if (plan->function != function) {
      misuse(ACLNN_ERR_PARAM_INVALID, "the executor was made for %s", plan->function.c_str());
    }
    if (workspace_size < plan->workspace_size) {
      misuse(ACLNN_ERR_PARAM_INVALID, "the workspace has %zu of the %zu bytes asked for",
             size_t(workspace_size), size_t(plan->workspace_size));
    }
    enqueue(stream, [plan, workspace](int device) { plan->run(workspace, device); });
  });
}

}  // namespace aclcpu

using namespace aclcpu;

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return guarded(__func__, [&] { find<Executor>(executor).repeatable = true; });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return guarded(__func__, [&] {
    if (!executor) fail(ACLNN_ERR_INNER_NULLPTR, "the executor is NULL");
    find<Executor>(executor);
    drop(executor);
  });
}
