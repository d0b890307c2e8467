#pragma once

#include "drover/core/cpu/library.h"

namespace drover::cpu {

/// product = a b, and then the epilogue, in whichever way is fastest for the operands.
void multiply(const Team& team, Library& library, Math math, const Matrix& a, const Matrix& b,
              Epilogue epilogue, Floats product);

}  // namespace drover::cpu
