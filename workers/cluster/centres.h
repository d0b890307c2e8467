#pragma once

#include <optional>
#include <string_view>

#include "drover/workers/nn/architecture.h"

namespace drover::kmeans {

/// The K of a --model that is kmeans:K.
std::optional<std::size_t> clusters_of(std::string_view model);

/// A model of two tensors: the centres, and how many rows have gone into each.
Architecture design(std::size_t clusters, const Problem& problem);

}  // namespace drover::kmeans
