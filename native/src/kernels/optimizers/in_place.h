// What CANN's steps share: tensors of one shape, scalars as tensors, and state updated in place.
#pragma once

#include "isa/elementwise.h"

namespace opc::OPC_ISA {

// The inputs of a call whose first element alone counts.
class Hyperparameters {
 public:
  void add(const View& view) { views_.push_back(view.first()); }
  double operator()(const Run& run, int i) const { return scalar<double>(run, views_[i]); }

 private:
  std::vector<View> views_;
};

// A checked call. The tensors that are updated come first among the inputs.
struct InPlaceStep {
  // `scalar_dtype` is that of the inputs in `scalar_slots`; kNoDType stands for the tensors' own.
  InPlaceStep(Plan& p, Span<int> scalar_slots, DType scalar_dtype = kNoDType) {
    require_dtype(p.input(0), kFloats);
    const DType dtype = p.input(0).dtype;
    for (int slot = 0, next = 0; slot < p.input_count(); ++slot) {
      const bool is_scalar = next < scalar_slots.size && scalar_slots[next] == slot;
      const View view = p.input(slot);
      require_dtype(view, is_scalar && scalar_dtype ? scalar_dtype : dtype);
      is_scalar ? rates.add(view) : tensors.push_back(view);
      next += is_scalar;
    }
    const Shape shape = same_shape(tensors);
    for (int slot = 0; slot < p.output_count(); ++slot) {
      outputs.push_back(p.output(slot, shape, dtype));
    }
  }

  std::vector<View> tensors, outputs;
  Hyperparameters rates;
};

constexpr const char* kVarDoc = "The parameter: float16, bfloat16 or float32.";
constexpr const char* kGradDoc = "The gradient, with the shape and dtype of var.";
constexpr const char* kNesterovDoc = "Look one step ahead, as Nesterov does.";

}  // namespace opc::OPC_ISA
