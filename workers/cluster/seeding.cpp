#include "drover/workers/cluster/seeding.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>

#include "drover/core/random.h"
#include "drover/workers/cluster/assigner.h"
#include "drover/workers/cluster/weighted_kmeans.h"
#include "drover/workers/data/gather_kernel.h"

namespace drover::kmeans {
namespace {

template <class T>
std::string pack(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes()};
}

template <class T>
std::vector<T> unpack(const std::string& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
  return values;
}

template <class T>
std::vector<T> sum_over(Peers& peers, const std::vector<T>& mine) {
  return unpack<T>(peers.all_reduce(pack(mine), [&](const std::vector<std::string>& all) {
    std::vector<T> total(mine.size());
    for (const std::string& each : all)
      std::ranges::transform(total, unpack<T>(each), total.begin(), std::plus());
    return pack(total);
  }));
}

class Seeding {
 public:
  Seeding(Device& device, DataLoader& rows, Peers& peers, const SeedingOptions& options)
      : device_(device),
        rows_(rows),
        peers_(peers),
        options_(options),
        features_(options.problem.shape.size()),
        random_(stream_key(options.seed, Purpose::weights, 1 + peers.index())),
        distances_(rows.rows(), 1) {}

  std::vector<float> run() {
    constexpr int kMostRounds = 8;
    double cost = total_cost();
    for (int round = 0; round < kMostRounds && cost > 0; ++round) {
      draw(cost);
      if (candidates_.empty()) continue;
      measure();
      const double before = std::exchange(cost, total_cost());
      if (!std::isfinite(cost))
        throw InputError(
            "the squared distances between the rows are too large for 32-bit floats; scale the "
            "data, or add --standardise yes");
      // While the cost still falls fast, whole clusters have no candidate yet.
      if (round > 0 && count() >= options_.clusters && 2 * cost > before) break;
    }
    const WeightedPoints points = means();
    return unpack<float>(peers_.all_reduce("", [&](const std::vector<std::string>&) {
      return pack(transposed(
          cluster_points(points, options_.clusters, options_.seed, options_.stop), features_));
    }));
  }

 private:
  std::size_t count() const { return candidates_.size() / features_; }

  double total_cost() {
    return sum_over(peers_,
                    std::vector{std::accumulate(distances_.begin(), distances_.end(), 0.0)})[0];
  }

  void draw(double cost) {
    // More than the usual 2 K cost little if K is small, and describe the rows far better.
    const auto expected = static_cast<double>(
        std::max(2 * options_.clusters, std::min<std::size_t>(128, (1 << 22) / features_)));
    std::vector<float> drawn;
    for (std::size_t row = 0; row < distances_.size(); ++row) {
      if (random_.uniform() * cost >= expected * distances_[row]) continue;
      drawn.resize(drawn.size() + features_);
      read_row(row, std::span(drawn).last(features_));
    }
    const std::vector<float> all =
        unpack<float>(peers_.all_reduce(pack(drawn), [](const std::vector<std::string>& parts) {
          return std::accumulate(parts.begin(), parts.end(), std::string());
        }));
    candidates_.insert(candidates_.end(), all.begin(), all.end());
  }

  void read_row(std::size_t row, std::span<float> into) {
    const Batch batch = rows_.in_order({row, row + 1});
    if (!batch.sparse) return device_.download(batch.dense, into);
    const SparseMatrix& x = *batch.sparse;
    const DeviceArray<float> dense(device_, features_);
    device_.for_each(1, DensifyKernel{x.starts.address(), x.columns.address(), x.values.address(),
                                      x.rows.address(), dense.span().address(), features_});
    device_.download(dense.span(), into);
  }

  /// Gives each of this worker's rows to its nearest candidate.
  void measure() {
    offsets_ = transposed(candidates_, features_);
    const Mirror<float> centres(device_, offsets_);
    const std::size_t step =
        std::min(options_.max_rows, Assigner::batch_for(device_, options_.problem, count()));
    Assigner assigner(device_, options_.problem, count(), step);
    assigner.begin(centres.on_device());
    for (std::size_t first = 0; first < rows_.rows(); first += step) {
      throw_if_stopped(options_.stop);
      const Batch batch = rows_.in_order({first, std::min(first + step, rows_.rows())});
      assigner.assign(batch);
      assigner.add(batch);
      std::ranges::copy(assigner.distances(), &distances_[first]);
    }
    counts_ = assigner.counts();
    assigner.write_offsets(centres.on_device(), 1);
    centres.download();
  }

  /// Of each candidate's rows, on all workers.
  WeightedPoints means() {
    const std::vector<double> counts = sum_over(peers_, counts_);
    const std::vector<float> offsets = sum_over(peers_, offsets_);
    WeightedPoints points{features_};
    for (std::size_t k = 0; k < counts.size(); ++k) {
      if (counts[k] == 0) continue;
      points.weights.push_back(counts[k]);
      for (std::size_t j = 0; j < features_; ++j)
        points.values.push_back(static_cast<float>(candidates_[k * features_ + j] -
                                                   offsets[j * counts.size() + k] / counts[k]));
    }
    return points;
  }

  Device& device_;
  DataLoader& rows_;
  Peers& peers_;
  const SeedingOptions& options_;
  std::size_t features_;
  Random random_;
  std::vector<float> distances_;   // By row. They start equal, so the first round draws evenly.
  std::vector<float> candidates_;  // [candidate, feature]
  std::vector<float> offsets_;     // These two are as an Assigner gives them.
  std::vector<double> counts_;
};

}  // namespace

std::vector<float> seed_centres(Device& device, DataLoader& rows, Peers& peers,
                                const SeedingOptions& options) {
  return Seeding(device, rows, peers, options).run();
}

}  // namespace drover::kmeans
