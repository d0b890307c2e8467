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

/// For a command that trains. It reads files, so call it on one rank.
RunSettings read_run_settings(const Flags& flags, const std::vector<std::string>& arguments);

/// So that a run can be resumed from another folder.
void make_paths_absolute(const Flags& flags, Settings& settings);

/// What --out is by default.
std::string new_run_folder();

}  // namespace drover
