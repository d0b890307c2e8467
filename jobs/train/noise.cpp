#include "drover/jobs/train/noise.h"

#include <Eigen/Core>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "drover/core/text.h"

namespace drover {
namespace {

constexpr std::size_t kSampledRows = 1000;

/// Each row's labels and inputs, by its fingerprint.
using RowSample = std::map<std::uint64_t, std::pair<std::vector<double>, std::vector<float>>>;

void trim_sample(RowSample& sample) {
  while (sample.size() > kSampledRows) sample.erase(std::prev(sample.end()));
}

std::string sample_rows(const Dataset& data) {
  RowSample sample;
  for (std::size_t row = 0; row < data.rows(); ++row) {
    auto& [labels, inputs] = sample[data.fingerprint_of(row)];
    labels.assign(data.labels_of(row).begin(), data.labels_of(row).end());
    inputs.resize(data.shape.size());
    const Range entries = data.span_of(row);
    for (std::size_t i = entries.begin; i < entries.end; ++i)
      inputs[data.storage == Storage::sparse ? data.column(i) : i - entries.begin] = data.values[i];
    trim_sample(sample);
  }
  std::string bytes;
  nlohmann::json::to_cbor(sample, bytes);
  return bytes;
}

double noise_in(const RowSample& sample, Goal goal) {
  if (sample.size() < 2) return 0;
  Eigen::Index width = 0;
  for (const auto& [hash, row] : sample) width = std::max(width, std::ssize(row.second));
  Eigen::MatrixXf x = Eigen::MatrixXf::Zero(width, std::ssize(sample));
  Eigen::ArrayXXd y(std::ssize(sample.begin()->second.first), x.cols());
  for (Eigen::Index i = 0; const auto& [hash, row] : sample) {
    std::ranges::copy(row.first, y.col(i).begin());
    std::ranges::copy(row.second, x.col(i++).begin());
  }
  const bool classes =
      goal == Goal::classification || (goal == Goal::automatic && (y == y.floor()).all());
  Eigen::ArrayXd errors = Eigen::ArrayXd::Zero(y.rows());
  double wrong = 0;
  for (Eigen::Index i = 0, nearest = 0; i < x.cols(); ++i) {
    Eigen::RowVectorXf distances = (x.colwise() - x.col(i)).colwise().squaredNorm();
    distances[i] = std::numeric_limits<float>::infinity();
    distances.minCoeff(&nearest);
    errors += (y.col(i) - y.col(nearest)).square() / 2;
    wrong += (y.col(i) != y.col(nearest)).any() ? 1 : 0;
  }
  const Eigen::ArrayXd spreads = (y.colwise() - y.rowwise().mean()).square().rowwise().sum();
  return classes ? wrong / static_cast<double>(x.cols())
                 : (spreads > 0).select(errors / spreads, 0).mean();
}

}  // namespace

double estimate_noise(const Dataset& data, Goal goal, Peers& peers) {
  constexpr double kMostRows = 25'000;
  constexpr std::size_t kWidest = 256;
  const bool suits = data.storage != Storage::bytes && !data.shape.is_image && !data.on_disk() &&
                     std::max(data.shape.size(), data.label_shape.size()) <= kWidest;
  if (peers.sum(suits ? static_cast<double>(data.rows()) : kMostRows + 1) > kMostRows) return 0;
  return parse_real(peers.all_reduce(sample_rows(data),
                                     [&](const std::vector<std::string>& all) {
                                       RowSample sample;
                                       for (const std::string& bytes : all) {
                                         sample.merge(
                                             nlohmann::json::from_cbor(bytes).get<RowSample>());
                                         trim_sample(sample);
                                       }
                                       return std::to_string(noise_in(sample, goal));
                                     }))
      .value();
}

}  // namespace drover
