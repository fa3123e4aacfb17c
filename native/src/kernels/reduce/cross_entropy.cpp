#include "isa/images.h"
#include "isa/math.h"
#include "isa/slices.h"
#include "kernels/reduce/shared.h"

namespace opc::OPC_ISA {
namespace {

// For each row: its target's logit and weight, and 1 unless it is ignored. An ignored row weighs 0.
struct Picked {
  View logit, weight, kept;
};

// `Word` has the size of a logit, and `weights` is dense float32 or null.
template <class Word>
Picked pick(Plan& p, const View& logits, int axis, const View& targets, const View* weights) {
  const Shape& shape = targets.shape;
  const Picked picked{p.scratch(shape, logits.dtype), p.scratch(shape, kFloat32),
                      p.scratch(shape, kFloat32)};
  const Nest rows({targets, logits.slice(axis, 0, 1)}, all_axes(shape.rank));
  const View line = weights ? *weights : View();
  const int64_t classes = logits.shape[axis], pitch = logits.strides[axis];
  const int64_t ignored = p.i64("ignore_index");
  p.step([=, weighted = weights != nullptr, threads = p.threads()](const Run& r) {
    const int64_t* const target = r.data<int64_t>(targets);
    const float* const by_class = weighted ? r.data<float>(line) : nullptr;
    Word* const logit = r.data<Word>(picked.logit);
    float *const weight = r.data<float>(picked.weight), *const kept = r.data<float>(picked.kept);
    share_out(rows.count, 4, threads, [&](int64_t i, int64_t end, int) {
      while (i < end) {
        const char* row = r.data(logits) + rows.offset(1, i);
        for (const int64_t stop = std::min(end, i + rows.run(i)); i < stop; ++i) {
          const bool valid = target[i] >= 0 && target[i] < classes;
          const int64_t at = valid ? target[i] : 0;
          logit[i] = load_bytes<Word>(row + at * pitch * int64_t{sizeof(Word)});
          kept[i] = target[i] != ignored;
          weight[i] = target[i] == ignored ? 0 : !valid ? kNaN : weighted ? by_class[at] : 1;
          row += rows.steps[1][0];
        }
      }
    });
  });
  return picked;
}

// The weighted sum of each row's losses over all classes.
View add_every_loss(Plan& p, Axes axes, const View& logits, const Exponentials& sums,
                    const View* weights) {
  const View log_sum = p.scratch(sums.top.shape, kFloat32);
  const View every = p.scratch(sums.top.shape, kFloat32);
  map_views<kFloat32>(p, {sums.top, sums.rest}, {log_sum},
                      [](F32 top, F32 rest) { return top + log1p(rest); });
  std::vector<View> inputs{logits, log_sum};
  if (weights) {
    View line = *weights;
    for (int axis = 2; axis < logits.rank(); ++axis) line = line.insert_axis(1);
    inputs.push_back(line);
  }
  const auto piece = [weighted = weights != nullptr](FloatSlice s) {
    return s.fold(Sum(), [=, x = s.input(0), all = s.input(1), w = s.input(2)](int64_t i) {
      const F32 loss = load(all + i) - load(x + i);
      return weighted ? loss * load(w + i) : loss;
    });
  };
  reduce<kFloat32>(p, axes, inputs, every, piece, Fold<Sum>());
  return every;
}

void plan_cross_entropy(Plan& p) {
  const View logits = p.input(0), given = p.input(1);
  require_dtype(logits, kFloats);
  require_dtype(given, kInt32 | kInt64);
  const int axis = std::min(logits.rank() - 1, 1);
  if (axis < 0 || logits.shape[axis] == 0) {
    refuse("logits has shape %s, and so no classes", logits.shape.text().c_str());
  }
  const Axes axes = 1u << axis;
  require_shape(given, reduced_shape(logits.shape, axes, false));
  View line;
  const View* const weights = p.has(2) ? &line : nullptr;
  if (weights) {
    require_dtype(p.input(2), logits.dtype);
    require_shape(p.input(2), {logits.shape[axis]});
    line = dense_input(p, p.input(2), kFloat32);
  }
  const double smoothing = p.f64("label_smoothing");
  if (!(smoothing >= 0 && smoothing <= 1)) {
    refuse("label_smoothing is %g, but must be from 0 to 1", smoothing);
  }
  const bool each = p.is("reduction", "none");
  const DType dtype = p.given_dtype(0) == kFloat32 ? kFloat32 : logits.dtype;
  const View loss = p.output(0, each ? given.shape : Shape(), dtype);

  const View targets = dense_input(p, given, kInt64).insert_axis(axis);
  const Exponentials sums = add_exponentials(p, axes, logits);
  const auto picker = logits.dtype == kFloat32 ? pick<uint32_t> : pick<uint16_t>;
  const Picked picked = picker(p, logits, axis, targets, weights);
  const bool smooth = smoothing > 0;  // or a logit of -inf would meet a factor of 0
  const View every = smooth ? add_every_loss(p, axes, logits, sums, weights) : sums.top;
  const View losses = each ? loss.insert_axis(axis) : p.scratch(targets.shape, kFloat32);
  const float own = float(1 - smoothing), spread = float(smoothing);
  const float classes = float(logits.shape[axis]);
  map_views<kFloat32>(p, {sums.top, sums.rest, picked.logit, picked.weight, picked.kept, every},
                      {losses}, [=](F32 top, F32 rest, F32 logit, F32 weight, F32 kept, F32 all) {
                        const F32 plain = ((top - logit) + log1p(rest)) * weight;
                        return select(kept == 0, 0,
                                      smooth ? own * plain + spread * (all / classes) : plain);
                      });
  if (each) return;
  const Axes rows = all_axes(logits.rank());
  const View y = with_reduced_axes(loss, rows);
  if (p.is("reduction", "sum")) return add_sum(p, rows, losses, y);
  const View total = p.scratch(y.shape, kFloat32), mass = p.scratch(y.shape, kFloat32);
  add_sum(p, rows, losses, total);
  add_sum(p, rows, picked.weight, mass);
  map_views<kFloat32>(p, {total, mass}, {y}, [](F32 a, F32 b) { return a / b; });
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("cross_entropy",
          "Takes the negative logarithm of the softmax of each row at its target class.\n\n"
          "An ignored row has the loss 0. The mean divides by the weights of the other rows' "
          "targets. A target that is neither a class nor ignore_index gives NaN.")
      .input("logits",
             "With the classes on axis 1, or on the only axis: float16, bfloat16 or float32.")
      .input("targets", "The class of each row, with the other axes of logits: int32 or int64.")
      .input("weights", "That of each class, in the dtype of logits. 1 if absent.",
             OPC_TENSOR_OPTIONAL)
      .output("loss",
              "A scalar, or shaped like targets if reduction is none. It has the dtype of logits, "
              "or float32 if it is given so.")
      .attr("ignore_index", -100, "A target of this value has no loss.")
      .attr("label_smoothing", 0.0, "The share of each target that is spread over all classes.")
      .attr("reduction", "mean", "How the rows' losses are combined.", "mean,sum,none")
      .plan(plan_cross_entropy);
}

}  // namespace opc::OPC_ISA
