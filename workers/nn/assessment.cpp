#include "drover/workers/nn/assessment.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace drover {
namespace {

bool has_auc(const Problem& problem) {
  return problem.classes.size() == 2 || problem.is_multilabel();
}

}  // namespace

std::vector<std::string> figure_names(const Problem& problem) {
  if (problem.is_clustering()) return {"loss"};
  if (problem.goal() == Goal::regression) return {"loss", "mse", "mae", "r2"};
  if (has_auc(problem)) return {"loss", "accuracy", "auc"};
  return {"loss", "accuracy"};
}

Assessment::Assessment(const Problem& problem)
    : problem_(problem),
      regresses_(problem.goal() == Goal::regression && !problem.is_clustering()),
      residuals_(regresses_ ? problem.label_shape.size() * kSums : 0) {}

void Assessment::add(Device& device, ConstFloats outputs, std::span<const float> targets) {
  if (!regresses_ && !has_auc(problem_)) return;
  outputs_.resize(outputs.size());
  device.download(outputs, std::span(outputs_));
  const std::size_t stride = problem_.target_stride();
  const std::size_t rows = targets.size() / stride;
  for (std::size_t row = 0, width = outputs.size() / rows; row < rows; ++row) {
    const auto y = std::span(outputs_).subspan(row * width, width);
    const auto target = targets.subspan(row * stride, stride);
    regresses_ ? add_residuals(y, target) : rank(y, target);
  }
}

void Assessment::rank(std::span<const float> logits, std::span<const float> target) {
  if (logits.size() == target.size())  // A logit for each of two classes.
    return ranking_.add(logits[1] - logits[0], target[0] > 0, target.back());
  for (std::size_t i = 0; i < logits.size(); ++i)
    ranking_.add(logits[i], target[i] > 0, target.back());
}

void Assessment::add_residuals(std::span<const float> outputs, std::span<const float> target) {
  const double weight = target.back();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Scaling scaling = problem_.target_scaling(i);
    const double label = scaling.scale * target[i];
    const double error = problem_.predicted(i, outputs[i]) - scaling.mean - label;
    double* sums = &residuals_[i * kSums];
    sums[kLabel] += weight * label;
    sums[kSquaredLabel] += weight * label * label;
    sums[kAbsoluteError] += weight * std::abs(error);
    sums[kSquaredError] += weight * error * error;
  }
}

void Assessment::merge(std::span<const double> sums) {
  if (!regresses_) return ranking_.merge(sums);
  std::ranges::transform(sums, residuals_, residuals_.begin(), std::plus());
}

double Assessment::mean_of(Sum sum, double weight) const {
  double total = 0;
  for (std::size_t i = sum; i < residuals_.size(); i += kSums) total += residuals_[i];
  return total / (weight * static_cast<double>(problem_.label_shape.size()));
}

/// The mean over the quantities that vary.
double Assessment::r2(double weight) const {
  constexpr double kRounding = 1e-12;
  const LabelShape& shape = problem_.label_shape;
  std::vector<double> errors(shape.quantities());
  std::vector<double> spreads(errors.size());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const double* sums = &residuals_[i * kSums];
    const double spread = sums[kSquaredLabel] - sums[kLabel] * sums[kLabel] / weight;
    errors[shape.quantity_of(i)] += sums[kSquaredError];
    if (spread > kRounding * sums[kSquaredLabel]) spreads[shape.quantity_of(i)] += spread;
  }
  Moments explained;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    if (spreads[i] > 0) explained.add(1 - errors[i] / spreads[i]);
  }
  return explained.count > 0 ? explained.mean() : std::nan("");
}

std::vector<std::pair<std::string, double>> Assessment::figures(const Score& score) {
  const double weight = score.weight;
  const std::vector<double> values =
      regresses_
          ? std::vector{score.mean_loss(), mean_of(kSquaredError, weight),
                        mean_of(kAbsoluteError, weight), r2(weight)}
          : std::vector{score.mean_loss(), score.accuracy(), ranking_.auc().value_or(std::nan(""))};
  std::vector<std::pair<std::string, double>> named;
  for (std::string& name : figure_names(problem_))
    named.emplace_back(std::move(name), values[named.size()]);
  return named;
}

}  // namespace drover
