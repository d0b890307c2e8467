#pragma once

#include <optional>

#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/ps/net/rendezvous.h"

namespace drover {

/// Shares the reading of a checkpoint's parts among all the ranks, each of which calls it on its
/// service thread. `run` is rank 0's. If a part is damaged, it becomes the last whole checkpoint.
void verify_parts(Node& node, Rendezvous& rendezvous, const RunFolder& folder,
                  std::optional<StoredRun>& run, Seconds patience);

}  // namespace drover
