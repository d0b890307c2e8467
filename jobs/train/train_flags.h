#pragma once

#include "drover/jobs/runtime/flags.h"
#include "drover/jobs/train/train_config.h"

namespace drover {

const FlagTable<TrainConfig>& train_flags();

}  // namespace drover
