#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

namespace drover::kmeans {

struct WeightedPoints {
  std::size_t features;
  std::vector<float> values;  ///< [point, feature]
  std::vector<double> weights;
};

/// Clusters a few points on this core, by the best of several tries of greedy k-means++ and Lloyd's
/// steps. The result is [centre, feature]. If the points are too few, some centres repeat.
std::vector<float> cluster_points(const WeightedPoints& points, std::size_t clusters,
                                  std::uint64_t seed, const std::stop_token& stop);

std::vector<float> transposed(const std::vector<float>& matrix, std::size_t columns);

}  // namespace drover::kmeans
