// The scheduler for reductions and normalisations. It feeds slices of any layout and dtype to a
// loop that knows only whole vectors of one dtype. Kernels include isa/slices.h instead.
#pragma once

#include "core/plan.h"
#include "core/slicing.h"
#include "isa/target.h"

namespace opc::OPC_ISA {

// What a loop works on, and how it moves on. The lanes of a vector hold either consecutive
// positions of one slice, or, if `abreast`, one position of as many slices. Lanes past the end hold
// anything.
struct SliceBatch {
  char* data[kMaxSliceOperands];     // the inputs, the outputs, then the totals
  int64_t steps[kMaxSliceOperands];  // bytes to the next slice, or to the next lanes' worth of them
  int64_t length;                    // positions in a slice
  int64_t pitch;                     // elements from one vector to the next
  int64_t ahead;                     // elements on to those of the first input to prefetch, or 0
  bool abreast;
  bool partial;  // the slice is one piece of a longer one
  int first_output, first_total;
};

struct SliceLoop {
  void (*body)(const void* functor, const SliceBatch& batch, int64_t repeats) = nullptr;
  DType dtype = kNoDType;        // of the inputs and the outputs, as the loop sees them
  DType total_dtype = kNoDType;  // likewise, of the totals
  const void* functor = nullptr;
  size_t functor_size = 0;
};

struct SliceOperands {
  Axes axes;           // those that a slice spans
  Span<View> inputs;   // the first gives the shape, and the others are broadcast to it
  Span<View> outputs;  // of that shape
  Span<View> totals;   // outputs with one value for each slice: they have length 1 along the axes
};

// Adds a step that runs the loop on every slice, whole.
void add_slice_pass(Plan& plan, const SliceOperands& operands, const SliceLoop& loop);

// Adds a reduction to one total. Long slices are cut into pieces at places that their layout alone
// decides; `first` reduces each piece, and `merge` the pieces' results.
void add_reduction(Plan& plan, Axes axes, Span<View> inputs, const View& total,
                   const SliceLoop& first, const SliceLoop& merge);

// Whether slices are so few or so long that they should be worked on in Pieces.
bool worth_cutting(const Shape& shape, Axes axes);

// Slices that are cut into pieces of kLength positions, so that threads can share one. Each piece
// has a few totals in the workspace. `measure` writes them, a step of the kernel's merges them, and
// `finish` may read what that step left there. The slices must not be empty.
class Pieces {
 public:
  static constexpr int64_t kLength = 8192;

  Pieces(Plan& plan, const Shape& shape, Axes axes, int totals, DType dtype);

  int64_t slices() const { return totals_.shape[1]; }
  int64_t count() const { return totals_.shape[2]; }  // in a slice
  int64_t length(int64_t piece) const {
    return piece + 1 < count() ? kLength : length_ - piece * kLength;
  }

  // One total of every piece. It is shaped like the tensor, with the pieces as a slice's elements.
  View total(int index) const;
  // The same for one slice. Slices count in the row-major order of their other axes.
  template <class T>
  T* total(const Run& run, int index, int64_t slice) const {
    return run.data<T>(totals_) + (index * slices() + slice) * count();
  }

  void measure(Plan& plan, Span<View> inputs, const SliceLoop& loop) const;
  void finish(Plan& plan, Span<View> inputs, Span<View> outputs, const SliceLoop& loop) const;

 private:
  Axes axes_;
  Shape across_;
  int64_t length_;
  View totals_;  // by total, slice and piece
};

}  // namespace opc::OPC_ISA
