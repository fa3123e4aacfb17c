// Scalars in the workspace, which stand in for operands that a call does not have.
#pragma once

#include "isa/convert.h"

namespace opc::OPC_ISA {

inline View constant(Plan& p, float value, DType dtype) {
  const View view = p.scratch(Shape(), dtype);
  p.step([=](const Run& r) { converter(kFloat32, view.dtype)(&value, r.data(view), 1); });
  return view;
}

}  // namespace opc::OPC_ISA
