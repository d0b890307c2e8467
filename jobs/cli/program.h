#pragma once

namespace drover {

/// The whole of the program `drover`: it starts and ends MPI, catches signals, and runs the command
/// in `argv`. Returns the exit status.
int run_program(int argc, char** argv);

}  // namespace drover
