#pragma once

#include <string>
#include <vector>

#include "drover/jobs/inference/inference_config.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

// The readers refuse flags that cannot go together.

const FlagTable<SelectConfig>& select_flags();
Settings read_select_settings(const std::vector<std::string>& arguments);

const FlagTable<PredictConfig>& predict_flags();
Settings read_predict_settings(const std::vector<std::string>& arguments);

const FlagTable<EvaluateConfig>& evaluate_flags();
Settings read_evaluate_settings(const std::vector<std::string>& arguments);

}  // namespace drover
