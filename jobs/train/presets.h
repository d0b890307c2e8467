#pragma once

#include "drover/core/registry.h"
#include "drover/jobs/runtime/settings.h"

namespace drover {

/// What an --algorithm stands for.
struct Preset {
  Settings flags;
  Settings rule;    ///< Those that make sense only with its optimizer.
  Settings length;  ///< For a run that is given nothing to stop at.
};

const Registry<Preset>& presets();

}  // namespace drover
