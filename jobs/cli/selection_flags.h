#pragma once

#include "drover/jobs/cli/flags.h"

namespace drover {

FlagGroup selection_flags();
FlagGroup oort_flags();

}  // namespace drover
