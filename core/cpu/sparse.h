#pragma once

#include "drover/core/cpu/team.h"
#include "drover/core/operands.h"

namespace drover::cpu {

void multiply(const Team& team, const SparseMatrix& a, const Matrix& b, Epilogue epilogue,
              Floats product);
void multiply_transposed(const Team& team, const SparseMatrix& a, const Matrix& b, Floats product);

}  // namespace drover::cpu
