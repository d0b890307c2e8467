#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "drover/workers/data/data_loader.h"
#include "drover/workers/data/peers.h"

namespace drover::kmeans {

struct SeedingOptions {
  const Problem& problem;
  std::size_t clusters;
  std::size_t max_rows;  ///< Of the loader's batches.
  std::uint64_t seed;
  std::stop_token stop;
};

/// k-means|| (Bahmani et al., 2012). In a few rounds the workers draw candidates from their rows,
/// by the squared distance to the candidates so far. Each candidate then stands for the rows that
/// are nearest to it, and the first worker clusters those. Every worker calls it, and gets
/// [feature, centre].
std::vector<float> seed_centres(Device& device, DataLoader& rows, Peers& peers,
                                const SeedingOptions& options);

}  // namespace drover::kmeans
