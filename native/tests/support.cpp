#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "core/executor.h"
#include "core/op.h"
#include "isa/convert.h"

namespace opc::test {
namespace {

std::vector<OpcTensor*> pointers(const std::vector<Tensor*>& tensors) {
  std::vector<OpcTensor*> result;
  for (Tensor* tensor : tensors) result.push_back(tensor ? &tensor->abi : nullptr);
  return result;
}

// Full of NaNs, so that a kernel which trusts its contents shows.
struct Workspace : Tensor {
  explicit Workspace(uint64_t size) : Tensor(kUInt8, {int64_t(size)}) {
    if (size) std::memset(abi.data, 0xff, size);
  }
};

}  // namespace

void check_failed(const char* file, int line, const std::string& what) {
  fail(OPC_ERR_INTERNAL, "%s:%d: %s", file, line, what.c_str());
}

Tensor::Tensor(DType dtype, Dims shape, Dims strides, Guard guard)
    : shape_(shape), strides_(strides) {
  strides_.resize(shape.size());
  int64_t low = 0, high = 0, dense = 1;
  for (size_t axis = shape.size(); axis--; dense *= shape[axis]) {
    if (strides.empty()) strides_[axis] = dense;
    (strides_[axis] < 0 ? low : high) += strides_[axis] * (shape[axis] - 1);
  }
  abi = {nullptr,       OPC_DEVICE_CPU,  0, int(shape.size()), to_abi(dtype),
         shape_.data(), strides_.data(), 0};
  if (dense == 0) return;
  const int64_t page = sysconf(_SC_PAGESIZE), bytes = (high - low + 1) * size_of(dtype);
  const int64_t usable = round_up(bytes, page);
  mapped_ = usable + 2 * page;
  mapping_ = static_cast<char*>(
      mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  CHECK(mapping_ != MAP_FAILED && mprotect(mapping_ + page, usable, PROT_READ | PROT_WRITE) == 0);
  abi.data = mapping_ + page + (guard == Guard::kBefore ? 0 : usable - bytes);
  abi.byte_offset = -low * size_of(dtype);
}

Tensor::Tensor(DType dtype, Dims shape, Dims strides, const std::vector<double>& values)
    : Tensor(dtype, shape, strides) {
  for (size_t i = 0; i < values.size(); ++i) set(i, values[i]);
}

Tensor::Tensor() : shape_(kMaxRank) {
  abi = {nullptr, OPC_DEVICE_CPU, 0, OPC_INFER, {}, shape_.data(), nullptr, 0};
}

Tensor::~Tensor() {
  if (mapping_) munmap(mapping_, mapped_);
}

int64_t Tensor::count() const {
  int64_t product = 1;
  for (int64_t size : shape_) product *= size;
  return product;
}

char* Tensor::at(int64_t index) const {
  int64_t offset = 0;
  for (size_t axis = shape_.size(); axis--; index /= shape_[axis]) {
    offset += index % shape_[axis] * strides_[axis];
  }
  return static_cast<char*>(abi.data) + (int64_t(abi.byte_offset) + offset * abi.dtype.bits / 8);
}

double Tensor::get(int64_t index) const {
  double value;
  portable::converter(from_abi(abi.dtype), kFloat64)(at(index), &value, 1);
  return value;
}

void Tensor::set(int64_t index, double value) {
  portable::converter(kFloat64, from_abi(abi.dtype))(&value, at(index), 1);
}

Tensor& Tensor::fill(int seed) {
  uint64_t state = seed;
  for (int64_t i = 0, n = count(); i < n; ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;
    set(i, double((state >> 33) % 17) / 4 - 2);
  }
  return *this;
}

std::string Tensor::bytes() const {
  std::string result;
  for (int64_t i = 0, n = count(); i < n; ++i) result.append(at(i), abi.dtype.bits / 8);
  return result;
}

std::vector<double> Tensor::values() const {
  std::vector<double> result(count());
  for (size_t i = 0; i < result.size(); ++i) result[i] = get(i);
  return result;
}

Call::Call(const char* op, const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs)
    : inputs_(pointers(inputs)), outputs_(pointers(outputs)) {
  int index = 0;
  while (index < opc_op_count() && std::strcmp(opc_op_info(index)->name, op)) ++index;
  const OpcOpInfo* info = opc_op_info(index);
  CHECK(info);
  for (int i = 0; i < info->num_attrs; ++i) attrs_.push_back(info->attrs[i].default_value);
  abi = {index,          int(inputs.size()), int(outputs.size()), info->num_attrs,
         inputs_.data(), outputs_.data(),    attrs_.data()};
}

OpcValue& Call::attr(const char* name) {
  const OpcOpInfo* info = opc_op_info(abi.op);
  for (int i = 0; i < info->num_attrs; ++i) {
    if (std::strcmp(info->attrs[i].name, name)) continue;
    attrs_[i].type = info->attrs[i].type;
    return attrs_[i];
  }
  check_failed(__FILE__, __LINE__, std::string("no attribute ") + name);
}

Call& Call::set(const char* name, double value) {
  OpcValue& target = attr(name);
  if (target.type == OPC_VALUE_FLOAT) {
    target.as.f = value;
  } else {
    target.as.i = int64_t(value);
  }
  return *this;
}

Call& Call::set_list(const char* name, std::vector<double> values) {
  attr(name).count = int(values.size());
  attr(name).as.floats = (lists_[name] = std::move(values)).data();
  return *this;
}

OpcStatus Call::plan() {
  opc_release(executor);
  return opc_plan(&abi, &workspace_size, &executor);
}

OpcStatus Call::run() {
  if (const OpcStatus status = plan()) return status;
  return opc_run(executor, &abi, Workspace(workspace_size).abi.data, workspace_size);
}

void run_planner(void (*planner)(Plan&), const std::vector<Tensor*>& inputs,
                 const std::vector<Tensor*>& outputs) {
  Op op("test", "");
  for (size_t i = 0; i < inputs.size(); ++i) op.input("input", "", OPC_TENSOR_OPTIONAL);
  for (size_t i = 0; i < outputs.size(); ++i) op.output("output", "");
  op.plan(planner);
  const auto in = pointers(inputs), out = pointers(outputs);
  const OpcCall call = {0, int(in.size()), int(out.size()), 0, in.data(), out.data(), nullptr};
  OpcExecutor executor;
  Plan plan(op.info(), call, executor);
  planner(plan);
  executor.run(call, Workspace(executor.workspace_size()).abi.data, executor.workspace_size());
}

}  // namespace opc::test
