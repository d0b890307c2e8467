#pragma once

#include <string>
#include <vector>

#include "drover/jobs/runtime/flags.h"

namespace drover {

struct RunSettings {
  Settings given;       ///< The command line, over any config file, with --out settled.
  Settings stored;      ///< Of the checkpoint, if a run is resumed.
  Settings pretrained;  ///< Of the checkpoint, if a new run starts from one.
};

// These two read files, so call them on one rank.
/// What RunSettings calls `given`.
Settings read_launch_settings(const Flags& flags, const std::vector<std::string>& arguments);
/// For a command that trains.
RunSettings read_run_settings(const Flags& flags, const std::vector<std::string>& arguments);

/// So that a run can be resumed from another folder.
void make_paths_absolute(const Flags& flags, Settings& settings);

/// What --out is by default.
std::string new_run_folder();

}  // namespace drover
