#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/state_dict.h"
#include "drover/jobs/runtime/config.h"
#include "drover/workers/nn/model.h"

// What --init-from names: a checkpoint, a run folder, or a file of weights alone.
namespace drover {

/// Nothing for a file of weights. `read` is one of the readers of a Manifest.
std::optional<Manifest> pretrained_manifest(const std::filesystem::path& path,
                                            Manifest (*read)(const std::filesystem::path&));

/// Refuses an --init-from that does not fit a run with this manifest, and names the difference.
void require_fitting_model(const TrainingConfig& config, const Manifest& wanted);

/// Overwrites `weights`, except for those of a --new-head.
void read_pretrained(const TrainingConfig& config, const Model& model, ModelState state);

}  // namespace drover
