#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "drover/workers/data/problem.h"

namespace drover {

/// Counts of rows, by their true class and then by the one predicted.
using Confusion = std::vector<std::vector<std::int64_t>>;

/// Empty for regression, or for too many classes to look at.
Confusion blank_confusion(const Problem& problem);
void count_predictions(std::span<const double> probabilities, std::span<const float> targets,
                       Confusion& confusion);
/// As a table for a terminal; empty if it would be too wide.
std::string describe(const Confusion& confusion, const Problem& problem);

}  // namespace drover
