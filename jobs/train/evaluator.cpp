#include "drover/jobs/train/evaluator.h"

#include <cmath>
#include <utility>

namespace drover {
namespace {

using Rows = wire::Evaluate::Rows;

/// Far enough that no run which would recover gets there, and well before a float overflows.
constexpr double kRunawayFactor = 1e4;
constexpr int kBadReportsInARow = 3;

}  // namespace

void Evaluator::calibrate() {
  if (plan_.config.clusters)
    return;  // It cannot diverge, and one far row can make any batch's loss large.
  const double first = score(Rows::one_batch).train.mean_loss();
  // A resumed model may be nearly perfect, so the loss of knowing nothing counts too.
  const Problem& problem = plan_.job_info.problem;
  const double ignorant =
      plan_.classifies() ? std::log(std::max(2.0, static_cast<double>(problem.classes.size())))
      : has_plain_target()
          ? plan_.job_info.train_targets.mean_square_about(problem.target_scaling().mean) / 2
          : problem.loss_unit();
  starting_loss_ = std::fmax(first, ignorant);
}

bool Evaluator::has_plain_target() const {
  const Problem& problem = plan_.job_info.problem;
  return !plan_.classifies() && problem.loss == LossKind::squared_error &&
         !problem.label_shape.several() && problem.weight_scale == 1;
}

/// All workers' scores.
wire::Evaluation Evaluator::score(Rows rows, Figures* held_out) {
  std::vector<std::pair<wire::Evaluation, std::vector<double>>> parts(plan_.workers());
  wire::Evaluation total{};
  rpc_.ask_all(plan_.placement.workers, wire::Evaluate{rows}, &wire::Evaluation::worker,
               "an evaluation", [&](const wire::Evaluation& part, const Payload& payload) {
                 const std::span<const double> sums = payload.as<double>();
                 parts[part.worker] = {part, {sums.begin(), sums.end()}};
                 total.norms = part.norms;
               });

  Assessment assessment(plan_.job_info.problem);
  for (const auto& [part, sums] : parts) {  // In worker order, so that the sums repeat.
    total.train += part.train;
    total.test += part.test;
    assessment.merge(sums);
  }
  const bool validates = rows == Rows::validation;
  const std::size_t wanted = validates ? plan_.job_info.validation_rows : plan_.job_info.test_rows;
  if (held_out == nullptr || wanted == 0 || std::cmp_not_equal(total.test.rows, wanted))
    return total;
  for (const auto& [name, value] : assessment.figures(total.test)) {
    if (!std::isnan(value)) (*held_out)[(validates ? "validation_" : "test_") + name] = value;
  }
  return total;
}

Norms Evaluator::norms_of_table() {
  Norms norms;
  rpc_.ask_all(plan_.sharding.ranks(), wire::Measure{true}, &wire::Measured::shard,
               "the norm of a table",
               [&](const wire::Measured& shard, const Payload&) { norms += shard.norms; });
  return norms;
}

Quality Evaluator::evaluate(bool training_rows_too, std::int64_t step) {
  const bool has_test = plan_.job_info.test_rows > 0;
  if (!training_rows_too && !has_test) return {};
  Quality quality;
  auto [worker, train, test, norms] =
      score(training_rows_too ? Rows::all : Rows::test, &quality.held_out);
  require_sane(train, step);
  if (train.rows == plan_.rows) {
    OptimizerOptions objective = plan_.hyperparameters.learning.optimizer;
    objective.l2 = plan_.hyperparameters.l2;
    if (plan_.table && (objective.l1 > 0 || objective.l2 > 0 || objective.factor_l2 > 0))
      norms = norms_of_table();
    quality.train_loss =
        train.mean_loss() + plan_.job_info.problem.loss_unit() * norms.penalty(objective);
  }
  if (plan_.job_info.validation_rows > 0) score(Rows::validation, &quality.held_out);
  return quality;
}

std::optional<std::string> Evaluator::compare_with_mean(const Quality& quality) const {
  constexpr double kTolerance = 1.01;  // A model that has learnt nothing ties with the mean.
  const JobInfo& job_info = plan_.job_info;
  const std::optional<double> test_mse = Metric{"test_mse"}.score(quality.held_out);
  const bool tested = test_mse.has_value();
  if (!has_plain_target() || !(tested || quality.train_loss)) return std::nullopt;
  const double mse = test_mse.value_or(2 * quality.train_loss.value_or(0));
  const double baseline = (tested ? job_info.test_targets : job_info.train_targets)
                              .mean_square_about(job_info.train_targets.mean());
  if (mse <= kTolerance * baseline || baseline == 0) return std::nullopt;
  return fmt::format(
      "the model is worse than always predicting the mean: its mean squared error on the {} data "
      "is {:.4g}, and the mean's is {:.4g}; {}",
      tested ? "test" : "training", mse, baseline,
      tested && 2 * quality.train_loss.value_or(mse) < job_info.train_targets.variance()
          ? "it fits the training data, so stop earlier with --patience, or add --l2"
          : "train for longer, or try another --lr");
}

void Evaluator::check_one_batch(std::int64_t step) {
  require_sane(score(Rows::one_batch).train, step);
}

void Evaluator::watch(const Score& score, std::int64_t step) {
  // A step of 1 / sqrt(t) may blow up at first and then recover, as MLlib's is used to.
  if (score.rows == 0 || plan_.hyperparameters.schedule.decay == Decay::inverse_sqrt) return;
  bad_reports_ = runaway(score) ? bad_reports_ + 1 : 0;
  if (bad_reports_ >= kBadReportsInARow) require_sane(score, step);
}

bool Evaluator::runaway(const Score& score) const {
  return starting_loss_ > 0 && score.mean_loss() > kRunawayFactor * starting_loss_;
}

void Evaluator::require_sane(const Score& score, std::int64_t step) const {
  if (!std::isfinite(score.loss)) {
    throw Error(
        fmt::format("the loss is not finite after step {}; lower --lr, or scale the data", step));
  }
  if (!runaway(score)) return;
  throw Error(fmt::format(
      "the run has diverged: its loss has grown from {:.3g} to {:.3g} by step {}; lower --lr, to "
      "{:.3g} say, or scale the data",
      starting_loss_, score.mean_loss(), step, plan_.hyperparameters.lr() / 10));
}

}  // namespace drover
