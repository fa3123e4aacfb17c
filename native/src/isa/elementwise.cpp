#include "isa/elementwise.h"

namespace opc::OPC_ISA::detail {
namespace {

DTypes dtypes_of(Span<View> views) {
  DTypes set = 0;
  for (const View& view : views) set |= view.dtype;
  return set;
}

const Loop* find(Span<Loop> loops, DTypes dtype) {
  for (const Loop& loop : loops) {
    if (loop.input_dtype == dtype) return &loop;
  }
  return nullptr;
}

}  // namespace

const Loop& pick_loop(Span<Loop> loops, Span<View> inputs, Span<View> outputs) {
  const DTypes given = dtypes_of(inputs);
  const Loop* exact = find(loops, given);
  if (exact && exact->output_dtype == dtypes_of(outputs)) return *exact;
  // The bits of DType are ordered so that the highest is the widest.
  const Loop* widest = find(loops, 1u << (31 - __builtin_clz(compute_types(given))));
  return widest ? *widest : loops[loops.size - 1];
}

void map_call(Plan& plan, DTypes allowed, unsigned flags, Span<Loop> loops, const void* functor,
              size_t functor_size) {
  const std::vector<View> inputs = plan.inputs();
  const DTypes given = dtypes_of(inputs);
  const bool mixed = flags & kMixedFloats && given & (given - 1) && !(given & ~(kFloats & allowed));
  const DType dtype = mixed ? kFloat32 : same_dtype(inputs, allowed);
  const Shape shape = flags & kBroadcast ? broadcast_shape(inputs) : same_shape(inputs);
  std::vector<View> outputs;
  for (int slot = 0; slot < plan.output_count(); ++slot) {
    outputs.push_back(plan.output(slot, shape, loops[0].output_dtype == kBool ? kBool : dtype));
  }
  add_sweep(plan, pick_loop(loops, inputs, outputs), inputs, outputs, functor, functor_size);
}

}  // namespace opc::OPC_ISA::detail
