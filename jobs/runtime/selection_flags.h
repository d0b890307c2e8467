#pragma once

#include "drover/jobs/runtime/flags.h"

namespace drover {

FlagGroup selection_flags();
FlagGroup oort_flags();

}  // namespace drover
