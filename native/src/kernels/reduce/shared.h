// Reductions that other kernels are made of. Each is compiled once, in the file of its operator.
#pragma once

#include "isa/slice_pass.h"

namespace opc::OPC_ISA {

// x and y are floats, and y has length 1 along the axes.
void add_sum(Plan& plan, Axes axes, const View& x, const View& y);
void add_mean(Plan& plan, Axes axes, const View& x, const View& y);

// For each slice, in float32: its largest element, and the sum of exp(x - top) over the others.
// A slice of nothing but -inf gets the lowest finite number, and -1.
struct Exponentials {
  View top, rest;
};
Exponentials add_exponentials(Plan& plan, Axes axes, const View& x);

}  // namespace opc::OPC_ISA
