#pragma once

#include "drover/jobs/runtime/flags.h"
#include "drover/jobs/runtime/settings.h"

namespace drover {

/// Adds the flags that define the model of --init-from, wherever `given` is silent. Returns the
/// flags that it was trained with, if it has any.
Settings inherit_model(const Flags& flags, Settings& given);

/// Refuses a --standardise that differs from that of the model which the run goes on with.
void require_same_scaling(const Settings& given, const Settings& stored);

}  // namespace drover
