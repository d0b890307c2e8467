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
  Ranking unused;
  const double first = score(Rows::one_batch, unused).train.mean_loss();
  // A resumed model may be nearly perfect, so the loss of knowing nothing counts too.
  const double ignorant =
      plan_.classifies()
          ? std::log(static_cast<double>(plan_.job_info.problem.classes.size()))
          : plan_.job_info.train_targets.mean_square_about(plan_.job_info.problem.target.mean) / 2;
  starting_loss_ = std::fmax(first, ignorant);
}

/// All workers' scores.
wire::Evaluation Evaluator::score(Rows rows, Ranking& ranking) {
  std::vector<wire::Evaluation> parts(plan_.workers());
  wire::Evaluation total{};
  rpc_.ask_all(plan_.placement.workers, wire::Evaluate{rows}, &wire::Evaluation::worker,
               "an evaluation", [&](const wire::Evaluation& part, const Payload& bins) {
                 parts[part.worker] = part;
                 total.norms = part.norms;
                 ranking.add(bins.as<Ranking::Bin>());
               });

  for (const wire::Evaluation& part : parts) {  // In worker order, so that the sums repeat.
    total.train += part.train;
    total.test += part.test;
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
  Ranking ranking;
  auto [worker, train, test, norms] = score(training_rows_too ? Rows::all : Rows::test, ranking);
  require_sane(train, step);

  Quality quality;
  if (train.rows == plan_.rows) {
    const OptimizerOptions& objective =
        plan_.table ? plan_.hyperparameters.learning.optimizer : plan_.config.optimizer;
    if (plan_.table && (objective.l1 > 0 || objective.l2 > 0 || objective.factor_l2 > 0))
      norms = norms_of_table();
    quality.train_loss =
        train.mean_loss() + plan_.job_info.problem.loss_unit() * norms.penalty(objective);
  }
  if (has_test && std::cmp_equal(test.rows, plan_.job_info.test_rows)) {
    quality.test_loss = test.mean_loss();
    quality.test_auc = ranking.auc();
    if (plan_.classifies()) {
      quality.test_accuracy = test.accuracy();
    } else {
      quality.test_mse = 2 * test.mean_loss();
    }
  }
  if (plan_.job_info.validation_rows > 0) quality.validation = validate();
  return quality;
}

Figures Evaluator::validate() {
  Ranking ranking;
  const Score sums = score(Rows::validation, ranking).test;
  if (std::cmp_not_equal(sums.rows, plan_.job_info.validation_rows)) return {};
  Figures figures{{"validation_loss", sums.mean_loss()}};
  if (const std::optional<double> auc = ranking.auc()) figures["validation_auc"] = *auc;
  if (plan_.classifies()) {
    figures["validation_accuracy"] = sums.accuracy();
  } else {
    figures["validation_mse"] = 2 * sums.mean_loss();
  }
  return figures;
}

std::optional<std::string> Evaluator::compare_with_mean(const Quality& quality) const {
  constexpr double kTolerance = 1.01;  // A model that has learnt nothing ties with the mean.
  const JobInfo& job_info = plan_.job_info;
  const bool tested = quality.test_mse.has_value();
  if (plan_.classifies() || !(tested || quality.train_loss)) return std::nullopt;
  const double mse = tested ? *quality.test_mse : 2 * quality.train_loss.value_or(0);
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
  Ranking unused;
  require_sane(score(Rows::one_batch, unused).train, step);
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
