// The library, as docs/library.md describes it. Whatever else is installed beside it may change.
#pragma once

#include "drover/core/modules.h"
#include "drover/jobs/cli/program.h"
#include "drover/optim/own_optimizer.h"
#include "drover/ps/client/parameter_server.h"
#include "drover/rl/envs/games.h"
#include "drover/workers/nn/own_layer.h"

namespace drover {

using rl::register_environment;

/// Is the program `drover`, with whatever has been registered. Call it from `main`, without having
/// started MPI, and return its result.
inline int main(int argc, char** argv) {
#ifdef DROVER_MODULE_FOLDER
  add_module_folder(DROVER_MODULE_FOLDER);
#endif
  return run_program(argc, argv);
}

}  // namespace drover
