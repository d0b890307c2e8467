#include "drover/workers/cluster/weighted_kmeans.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "drover/core/cpu/cpu_device.h"
#include "drover/core/error.h"
#include "drover/core/random.h"

namespace drover::kmeans {
namespace {

class LocalKmeans {
 public:
  LocalKmeans(const WeightedPoints& points, std::size_t clusters, const std::stop_token& stop)
      : width_(points.features),
        count_(points.weights.size()),
        clusters_(clusters),
        weights_(points.weights),
        values_(points.values),
        origin_(width_),
        norms_(count_),
        stop_(stop) {
    by_feature_ = transposed(values_, width_);
    for (std::size_t j = 0; j < width_; ++j) {
      float* column = &by_feature_[j * count_];
      std::nth_element(column, column + count_ / 2, column + count_);
      origin_[j] = column[count_ / 2];
    }
    for (std::size_t i = 0; i < values_.size(); ++i) values_[i] -= origin_[i % width_];
    for (std::size_t i = 0; i < count_; ++i) norms_[i] = squared_norm(point(i));
    by_feature_ = transposed(values_, width_);
  }

  std::vector<float> best_of(int tries, Random& random) {
    std::vector<float> best;
    for (double least = std::numeric_limits<double>::infinity(); tries > 0; --tries) {
      std::vector<float> centres = choose(random);
      if (const double cost = refine(centres); cost < least || best.empty())
        least = cost, best = std::move(centres);
    }
    for (std::size_t i = 0; i < best.size(); ++i) best[i] += origin_[i % width_];
    return best;
  }

 private:
  std::span<const float> point(std::size_t i) const {
    return std::span(values_).subspan(i * width_, width_);
  }
  static float squared_norm(std::span<const float> x) {
    return std::transform_reduce(x.begin(), x.end(), x.begin(), 0.0F);
  }
  static float squared_distance(std::span<const float> x, std::span<const float> y) {
    return std::transform_reduce(x.begin(), x.end(), y.begin(), 0.0F, std::plus(),
                                 [](float a, float b) { return (a - b) * (a - b); });
  }

  /// Squared, as [centre, point].
  std::vector<float> distances_to(std::span<const float> centres) const {
    constexpr float kLostToRounding = 1e-4F;
    throw_if_stopped(stop_);
    const std::size_t many = centres.size() / width_;
    std::vector<float> result(many * count_);
    cpu_->multiply(Matrix{{centres.data(), centres.size()}, many, width_},
                   Matrix{{by_feature_.data(), values_.size()}, width_, count_}, {},
                   {result.data(), result.size()});
    for (std::size_t k = 0; k < many; ++k) {
      const std::span<const float> centre = centres.subspan(k * width_, width_);
      const float norm = squared_norm(centre);
      for (std::size_t i = 0; i < count_; ++i) {
        float& distance = result[k * count_ + i];
        distance = norms_[i] + norm - 2 * distance;
        if (distance < kLostToRounding * norm) distance = squared_distance(centre, point(i));
      }
    }
    return result;
  }

  /// Greedy k-means++: each centre is the best of a few draws by the weighted squared distance.
  std::vector<float> choose(Random& random) const {
    const auto draws = static_cast<std::size_t>(2 + std::log(clusters_));
    std::vector<float> centres;
    std::vector<float> nearest(count_, std::numeric_limits<float>::max());
    std::vector<double> chances(count_);
    while (centres.size() < clusters_ * width_) {
      std::ranges::transform(weights_, nearest, chances.begin(), std::multiplies());
      std::partial_sum(chances.begin(), chances.end(), chances.begin());
      std::vector<float> drawn;
      for (std::size_t draw = 0; draw < (centres.empty() ? 1 : draws); ++draw) {
        const auto place = std::upper_bound(chances.begin(), chances.end() - 1,
                                            random.uniform() * chances.back()) -
                           chances.begin();
        drawn.insert(drawn.end(), point(place).begin(), point(place).end());
      }
      std::vector<float> distances = distances_to(drawn);
      std::vector<double> costs(drawn.size() / width_);
      for (std::size_t draw = 0; draw < costs.size(); ++draw) {
        for (std::size_t i = 0; i < count_; ++i)
          costs[draw] += weights_[i] * (distances[draw * count_ + i] =
                                            std::min(distances[draw * count_ + i], nearest[i]));
      }
      const std::size_t best = std::ranges::min_element(costs) - costs.begin();
      std::copy_n(&distances[best * count_], count_, nearest.begin());
      std::copy_n(&drawn[best * width_], width_, std::back_inserter(centres));
    }
    return centres;
  }

  /// Lloyd's steps. Returns the cost.
  double refine(std::vector<float>& centres) const {
    constexpr int kMostSteps = 30;
    constexpr std::size_t kCentresAtOnce = 256;
    double cost = 0;
    std::vector<std::size_t> before;
    for (int step = 0; step < kMostSteps; ++step) {
      std::vector<float> least(count_, std::numeric_limits<float>::max());
      std::vector<std::size_t> owners(count_);
      for (std::size_t first = 0; first < clusters_; first += kCentresAtOnce) {
        const std::size_t many = std::min(kCentresAtOnce, clusters_ - first);
        const std::vector<float> distances =
            distances_to(std::span(centres).subspan(first * width_, many * width_));
        for (std::size_t k = 0; k < many; ++k) {
          for (std::size_t i = 0; i < count_; ++i) {
            if (distances[k * count_ + i] < least[i])
              least[i] = distances[k * count_ + i], owners[i] = first + k;
          }
        }
      }
      cost = std::transform_reduce(weights_.begin(), weights_.end(), least.begin(), 0.0);
      if (owners == before) break;
      std::vector<double> seen(clusters_);
      // A running mean, so an empty cluster keeps its centre.
      for (std::size_t i = 0; i < count_; ++i) {
        const auto share = static_cast<float>(weights_[i] / (seen[owners[i]] += weights_[i]));
        float* centre = &centres[owners[i] * width_];
        for (std::size_t j = 0; j < width_; ++j)
          centre[j] += share * (values_[i * width_ + j] - centre[j]);
      }
      before = std::move(owners);
    }
    return cost;
  }

  std::size_t width_, count_, clusters_;
  const std::vector<double>& weights_;
  std::vector<float> values_;  // Less their median, which is the origin.
  std::vector<float> by_feature_;
  std::vector<float> origin_;
  std::vector<float> norms_;
  const std::stop_token& stop_;
  std::unique_ptr<Device> cpu_ = make_cpu_device(1);
};

}  // namespace

std::vector<float> transposed(const std::vector<float>& matrix, std::size_t columns) {
  const std::size_t rows = matrix.size() / columns;
  std::vector<float> result(matrix.size());
  for (std::size_t i = 0; i < rows; ++i) {
    for (std::size_t j = 0; j < columns; ++j) result[j * rows + i] = matrix[i * columns + j];
  }
  return result;
}

std::vector<float> cluster_points(const WeightedPoints& points, std::size_t clusters,
                                  std::uint64_t seed, const std::stop_token& stop) {
  constexpr double kProductsToSpend = 1e8;  // In one step of all the tries.
  constexpr double kMostTries = 24;
  const double tries = kProductsToSpend / static_cast<double>(points.values.size() * clusters);
  Random random(stream_key(seed, Purpose::weights));
  return LocalKmeans(points, clusters, stop)
      .best_of(static_cast<int>(std::clamp(tries, 1.0, kMostTries)), random);
}

}  // namespace drover::kmeans
