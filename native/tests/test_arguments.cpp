// Argument checks and shape inference, through the C ABI.
#include <cmath>
#include <set>

#include "support.h"

namespace opc::test {

TEST(every_operator_describes_itself) {
  std::set<std::string> names;
  for (int op = 0; op < opc_op_count(); ++op) {
    const OpcOpInfo& info = *opc_op_info(op);
    CHECK(names.insert(info.name).second && *info.summary && info.num_outputs > 0);
    for (int i = 0; i < info.num_inputs; ++i) CHECK(*info.inputs[i].description);
    for (int i = 0; i < info.num_outputs; ++i) CHECK(*info.outputs[i].description);
    for (int i = 0; i < info.num_attrs; ++i) CHECK(*info.attrs[i].description);
  }
  CHECK(names.size() >= 10 && !opc_op_info(-1) && !opc_op_info(opc_op_count()));
}

TEST(null_pointers_are_161001) {
  Tensor x(kFloat32, {4}), wrong(kInt8, {5}), y(kFloat32, {4});
  CHECK_FAILS(Call("hardtanh_grad", {&wrong, nullptr}, {&y}).plan(), 161001, "grad is NULL");
  CHECK_FAILS(Call("hardtanh", {&x}, {nullptr}).plan(), 161001, "hardtanh: y is NULL");
  Call call("hardtanh", {&x}, {&y});
  CHECK_FAILS(opc_plan(nullptr, &call.workspace_size, &call.executor), 161001, "call");
  CHECK_FAILS(opc_plan(&call.abi, nullptr, &call.executor), 161001, "workspace_size");
  CHECK_FAILS(opc_plan(&call.abi, &call.workspace_size, nullptr), 161001, "executor");
  CHECK_FAILS(opc_run(nullptr, &call.abi, nullptr, 0), 161001, "executor");
  x.abi.data = nullptr;
  CHECK(call.plan() == OPC_OK);
  CHECK_FAILS(call.run(), 161001, "the data of x");
  x.abi.shape = nullptr;
  CHECK_FAILS(call.plan(), 161001, "the shape of x");
}

TEST(wrong_tensors_are_161002) {
  Tensor x(kFloat32, {2, 3}), y(kFloat32, {2, 3}), half(kFloat16, {2, 3}), ints(kInt32, {2, 3});
  Tensor row(kFloat32, {3}), deep(kFloat32, Dims(9, 1)), overlapping(kFloat32, {2, 3}, {0, 1});
  const auto plan = [&](Tensor& result, Tensor& grad, Tensor& out) {
    return Call("hardtanh_grad", {&result, &grad}, {&out}).plan();
  };
  CHECK(plan(x, overlapping, y) == OPC_OK);
  CHECK_FAILS(plan(ints, ints, ints), 161002, "int32, but must be float16, bfloat16 or float32");
  CHECK_FAILS(plan(x, half, y), 161002, "one dtype");
  CHECK_FAILS(plan(x, row, y), 161002, "(2, 3) and grad has shape (3,)");
  CHECK_FAILS(plan(x, x, half), 161002, "y is float16");
  CHECK_FAILS(plan(x, x, row), 161002, "y has shape (3,)");
  CHECK_FAILS(plan(deep, deep, deep), 161002, "rank 9");
  CHECK_FAILS(plan(x, x, overlapping), 161002, "stride 0");
  CHECK_FAILS(Call("hardtanh_grad", {&x}, {&y}).plan(), 161002, "2 inputs are expected");
  x.abi.strides[0] = INT64_MIN;
  CHECK_FAILS(plan(x, y, y), 161002, "strides");
  x.abi.shape[0] = INT64_MAX;
  CHECK_FAILS(plan(x, y, y), 161002, "too large");
  x.abi.shape[0] = -1;
  CHECK_FAILS(plan(x, y, y), 161002, "negative");
  y.abi.dtype.lanes = 4;
  CHECK_FAILS(plan(y, y, y), 161002, "unknown dtype");
}

TEST(wrong_attributes_are_161002) {
  Tensor x(kFloat32, {4}), y(kFloat32, {4}), a, b, c;
  CHECK_FAILS(Call("hardtanh", {&x}, {&y}).set("min_val", 2).plan(), 161002, "min_val");
  CHECK_FAILS(Call("hardtanh", {&x}, {&y}).set("max_val", NAN).plan(), 161002, "max_val");
  CHECK(Call("hardtanh_grad", {&x, &x}, {&y}).set("min_val", 2).plan() == OPC_OK);
  Call typed("hardtanh", {&x}, {&y});
  typed.attr("min_val").type = OPC_VALUE_INT;
  CHECK_FAILS(typed.plan(), 161002, "must be a float");
  Call zipfian("_contrib_rand_zipfian", {&x}, {&a, &b, &c});
  CHECK_FAILS(zipfian.plan(), 161002, "num_sampled has no value");
  CHECK_FAILS(zipfian.set("num_sampled", 0).set("range_max", 5).plan(), 161002, "num_sampled");
  CHECK_FAILS(zipfian.set("num_sampled", 1).set("range_max", 0x1p54).plan(), 161002, "range_max");
}

TEST(a_run_checks_its_workspace_and_alignment) {
  Tensor x(kFloat32, {64, 64}, {1, 64}), y(kFloat32, {64, 64}), space(kUInt8, {1 << 20});
  Call call("hardtanh", {&x}, {&y});
  CHECK(call.plan() == OPC_OK && call.workspace_size > 0);
  const auto run = [&](char* workspace, uint64_t size) {
    return opc_run(call.executor, &call.abi, workspace, size);
  };
  CHECK(run(space.at(0), call.workspace_size) == OPC_OK);
  CHECK_FAILS(run(nullptr, call.workspace_size), 161001, "workspace");
  CHECK_FAILS(run(space.at(0), call.workspace_size - 1), 161002, "the plan needs");
  CHECK_FAILS(run(space.at(8), call.workspace_size), 161002, "64 bytes");
  x.abi.byte_offset = 1;
  CHECK_FAILS(run(space.at(0), call.workspace_size), 161002, "x is not aligned");
}

TEST(shapes_are_inferred) {
  for (const Dims& shape : {Dims{}, Dims{0, 3}, Dims{5}, Dims{1, 2, 1, 2, 1, 2, 1, 2}}) {
    Tensor x(kBFloat16, shape), y, samples, true_counts, sample_counts;
    CHECK(Call("_contrib_isnan", {&x}, {&y}).plan() == OPC_OK);
    CHECK(y.shape() == shape && from_abi(y.abi.dtype) == kBFloat16);
    Call zipfian("_contrib_rand_zipfian", {&x}, {&samples, &true_counts, &sample_counts});
    CHECK(zipfian.set("num_sampled", 7).set("range_max", 9).plan() == OPC_OK);
    CHECK(samples.shape() == Dims{7} && from_abi(samples.abi.dtype) == kInt64);
    CHECK(true_counts.shape() == shape && from_abi(true_counts.abi.dtype) == kFloat64);
  }
}

TEST(lists_are_interleaved_and_counted) {
  Tensor a(kFloat16, {2}), a32(kFloat32, {2}), b(kFloat16, {3, 4}), b32(kFloat32, {3, 4});
  Tensor rescale(kFloat32, {1}), out[8];
  std::vector<Tensor*> outputs;
  for (Tensor& tensor : out) outputs.push_back(&tensor);
  Call call("_multi_mp_adamw_update",
            {&a, &a, &a32, &a32, &a32, &b, &b, &b32, &b32, &b32, &rescale}, outputs);
  call.set_list("lrs", {1, 1}).set_list("wds", {0, 0}).set_list("etas", {1});
  CHECK_FAILS(call.plan(), 161002, "etas has 1 values, but there are 2 weights");
  CHECK(out[0].abi.ndim == OPC_INFER);
  CHECK_FAILS(call.set_list("etas", {1, 1}).set("num_weights", 3).plan(), 161002, "num_weights");
  CHECK(call.set("num_weights", 2).plan() == OPC_OK);
  CHECK(out[4].shape() == Dims{3, 4} && from_abi(out[4].abi.dtype) == kFloat16);
  CHECK(out[3].shape() == Dims{2} && from_abi(out[3].abi.dtype) == kFloat32);
  call.abi.num_inputs = 10;
  CHECK_FAILS(call.plan(), 161002, "lists of one length");
}

}  // namespace opc::test
