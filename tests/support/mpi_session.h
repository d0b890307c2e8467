#pragma once

#include <mpi.h>

#include <cstdlib>

namespace drover::test {

/// Starts MPI for the rest of the test program.
inline void require_mpi() {
  int state = 0;
  MPI_Initialized(&state);
  if (state != 0) return;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &state);
  std::atexit([] { MPI_Finalize(); });
}

}  // namespace drover::test
