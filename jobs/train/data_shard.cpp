#include "drover/jobs/train/data_shard.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "drover/core/text.h"
#include "drover/jobs/train/noise.h"
#include "drover/jobs/train/weights_form.h"
#include "drover/workers/data/peers.h"
#include "drover/workers/data/tabular/contents.h"
#include "drover/workers/sparse/main_effects.h"

namespace drover {

namespace {

Goal goal_for(const Source& source, const Schema& schema) {
  if (!source.labelled) return Goal::regression;  // There are no classes to count.
  if (source.known && !source.new_labels) return source.known->goal();
  if (schema.empty() || schema.labels().size() > 1) return source.goal;
  return schema.numeric_target ? Goal::regression : Goal::classification;
}

/// Synthetic data is made at a scale that suits a model.
bool needs_scaling(const Source& source) {
  return source.standardise && !is_synthetic(source.path);
}

/// Only a few losses on amounts can take over one another's outputs.
void change_loss(LossKind loss, Problem& problem) {
  if (problem.goal() == Goal::regression
          ? (loss == LossKind::poisson) == (problem.loss == LossKind::poisson)
          : (loss == LossKind::binary_cross_entropy) == problem.is_multilabel()) {
    if (problem.classes.empty()) problem.loss = loss;
    return;
  }
  throw InputError(
      "the checkpoint's outputs mean something else under that --loss; leave it out, or use "
      "--init-from with --new-head");
}

std::vector<double> class_weights_of(const TrainConfig& config, const Problem& problem,
                                     const Profile& train) {
  if (problem.classes.empty())
    throw InputError("--class-weight needs one class for each row, but the data has " +
                     problem.describe());
  std::vector<double> weights(problem.classes.size(), 1);
  const std::vector<std::string> names = problem.class_names();
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const auto found = train.labels.find(problem.classes[i]);
    if (config.balances_classes && found != train.labels.end() && found->second > 0)
      weights[i] = train.weight / found->second;
  }
  for (const auto& [name, weight] : config.class_weights) {
    const auto found = std::ranges::find_if(names, [&, &wanted = name](const std::string& each) {
      return each == wanted || (problem.schema.label().words.empty() && parse_real(each) &&
                                parse_real(each) == parse_real(wanted));
    });
    if (found == names.end())
      throw InputError(fmt::format("--class-weight names {}, but the data has {}", quote(name),
                                   problem.describe()));
    weights[found - names.begin()] = weight;
  }
  return weights;
}

void settle_weights(const TrainConfig& config, const Profile& train, Problem& problem) {
  double total = train.weight;
  problem.class_weights.clear();
  if (config.balances_classes || !config.class_weights.empty()) {
    problem.class_weights = class_weights_of(config, problem, train);
    total = 0;
    for (const auto& [label, weight] : train.labels)
      total += weight * problem.class_weights[std::ranges::lower_bound(problem.classes, label) -
                                              problem.classes.begin()];
  }
  if (total == 0)
    throw InputError(config.data.path,
                     "every training row has a weight of 0; give some a greater one");
  problem.weight_scale = static_cast<double>(train.rows) / total;
}

/// Past this, sparse rows stay as they are.
constexpr std::size_t kWidestToStandardise = 1000;

void measure_sparse_values(const Dataset& data, RankInfo& info) {
  std::vector<Moments>& features = info.profiles.train.channels;
  if (data.shape.size() <= kWidestToStandardise) features.resize(data.shape.size());
  data.for_each_block([&](const Dataset& block) {
    info.stored_values += static_cast<double>(block.values.size());
    info.squared_values += std::transform_reduce(block.values.begin(), block.values.end(), 0.0,
                                                 std::plus(), [](double x) { return x * x; });
    for (std::size_t entry = 0; !features.empty() && entry < block.values.size(); ++entry)
      features[block.columns[entry]].add(block.values[entry]);
  });
}

/// A LIBSVM file is often a plain table, in its own units, which no step size suits. Returns its
/// features with their zeros if so, and otherwise none.
std::vector<Moments> features_to_standardise(Profile train) {
  const auto rows = static_cast<double>(train.rows);
  double stored = 0;
  double greatest_variance = 0;
  bool far = false;
  for (Moments& feature : train.channels) {
    stored += feature.count;
    feature += {rows - feature.count};
    greatest_variance = std::max(greatest_variance, feature.variance());
    far |= feature.mean_square_about(0) > 10 ||
           (feature.variance() > 0 && feature.mean_square_about(0) > 100 * feature.variance());
  }
  const bool filled = train.shape.size() <= kWidestToStandardise &&
                      5 * stored >= rows * static_cast<double>(train.shape.size());
  return filled && (far || greatest_variance < 0.01) ? train.channels : std::vector<Moments>();
}

/// The classes are those of the whole file, for every held-out row must be scored.
Problem pose_afresh(const TrainConfig& config, const Profiles& data, const Schema& schema,
                    Console& console) {
  const Source& source = config.data;
  Profile whole = data.train;
  if (source.holdout.any() && whole.rows == 0 && data.test.rows > 0)
    throw InputError(source.path, "every row was held out; add rows, or hold out fewer");
  if (source.holdout.any() && config.test.path.empty()) whole.add_labels(data.test);
  if (source.holdout.any() && config.validation.path.empty()) whole.add_labels(data.validation);
  Problem problem = pose_problem(source.goal, whole, source.path, {}, "", schema, config.loss);
  Profile train = data.train;
  if (config.clusters && train.storage == Storage::sparse && source.standardise)
    throw InputError("standardising would make the sparse rows dense; leave --standardise out");
  if (train.storage == Storage::sparse) {
    const bool may = problem.goal() == Goal::regression && !uses_table(config, problem);
    train.channels = may ? features_to_standardise(train) : std::vector<Moments>();
  }
  if (needs_scaling(source)) problem.standardise(train, config.bias);

  // Schema inference says the same, with the column's name.
  if (schema.empty() && source.goal == Goal::automatic && !is_synthetic(source.path) &&
      !whole.label_shape.several() && problem.classes.size() > Contents::kFewValues) {
    console.warn(
        "the many whole numbers among the labels were taken for classes; if they are amounts, add "
        "--task regression");
  }

  const auto unseen = [&](double label) { return !data.train.labels.contains(label); };
  const auto first = std::ranges::find_if(problem.classes, unseen);
  if (source.holdout.any() && first != problem.classes.end()) {
    const auto others = std::count_if(first + 1, problem.classes.end(), unseen);
    console.warn(fmt::format(
        "no training row has the label {}{}, which only held-out rows have{}",
        printable(problem.class_names()[first - problem.classes.begin()]),
        others > 0 ? " or " + counted(others, "other") : "",
        schema.label().words.empty() ? "; if the labels are amounts, add --task regression" : ""));
  }
  return problem;
}

/// The checkpoint's problem, with new labels if those were asked for.
Problem adapt_known(const TrainConfig& config, const Profiles& data, const Schema& schema,
                    Console& console) {
  const Source& source = config.data;
  Problem problem = source.known.value();
  if (data.train.rows == 0) throw InputError(source.path, "it has no rows to train on");
  if (source.new_labels) {
    Problem fresh = pose_afresh(config, data, schema, console);
    problem.classes = std::move(fresh.classes);
    problem.schema = std::move(fresh.schema);
    problem.target_scalings = std::move(fresh.target_scalings);
    problem.label_shape = fresh.label_shape;
    problem.loss = fresh.loss;
  } else if (source.goal != Goal::automatic && source.goal != goal_for(source, schema)) {
    throw InputError(fmt::format(
        "the checkpoint's model is for {}, which does not go with this --model or --task; leave "
        "that out, or use --init-from with --new-head",
        problem.describe()));
  } else if (problem.is_clustering() != config.clusters.has_value()) {
    throw InputError(
        "k-means can go on only from k-means, and no other model can; leave --model out");
  } else if (config.loss) {
    change_loss(*config.loss, problem);
  }
  check_test(problem, data.train, source.path);
  if (config.weights == Weights::table)  // It gains a row for each new feature.
    problem.shape.channels = std::max(problem.shape.channels, data.train.shape.channels);
  return problem;
}

}  // namespace

Problem decide_problem(const TrainConfig& config, const Profiles& data, const Schema& schema,
                       Console& console) {
  Problem problem = (config.data.known ? adapt_known : pose_afresh)(config, data, schema, console);
  const auto check = [&](const Profile& rows, const std::string& path) {
    if (rows.rows > 0) check_test(problem, rows, path.empty() ? config.data.path : path);
  };
  const bool both = data.validation.rows > 0 || !config.test.path.empty();
  check(data.test, both ? config.test.path : config.validation.path);
  check(data.validation, config.validation.path);
  const bool two_asked = (config.data.holdout.validation > 0 || !config.validation.path.empty()) &&
                         (config.data.holdout.test > 0 || !config.test.path.empty());
  if (two_asked && std::min(data.validation.rows, data.test.rows) == 0)
    throw InputError(config.data.path,
                     "it has too few rows to hold any out; hold out a larger share");
  settle_weights(config, data.train, problem);
  return problem;
}

DataShard load_data_shard(const TrainConfig& config, Share share, const DiskCache* cache) {
  RankInfo info;
  share.warnings = &info.warnings;
  Splits data = cache != nullptr ? cache->load(config, share)
                                 : load_splits(config.data, config.test, share,
                                               config.selection.partition, config.validation);
  if (config.selection.partition.clients > 0) {
    data.train.for_each_block([&](const Dataset& block) {
      for (const std::uint32_t client : block.owners) ++info.client_rows[client];
    });
  }
  info.fingerprint = data.train.fingerprint();
  info.streams = data.train.on_disk();
  if (share.index == 0) info.schema = data.schema;

  const std::optional<Problem>& known = config.data.known;
  const auto profile = [&](const Dataset& rows) {
    info.data_memory += rows.memory();
    if (known && config.weights != Weights::table)
      count_features_beyond(known->shape.size(), rows, share);
    return Profile::of(rows, goal_for(config.data, data.schema));
  };
  info.profiles.train = profile(data.train);
  if (data.schema.keyed && data.schema.numeric_target)
    info.profiles.train.main_effects =
        share_of_main_effects(data.train) * static_cast<double>(data.train.rows());
  if (data.test) info.profiles.test = profile(*data.test);
  if (data.validation) info.profiles.validation = profile(*data.validation);
  if (const auto& choosing = data.validation ? data.validation : data.test;
      choosing && goal_for(config.data, data.schema) != Goal::regression &&
      (!choosing->label_shape.several() || info.profiles.train.one_hot))
    info.test_labels = count_labels(*choosing);
  if (!known && data.train.storage == Storage::floats && data.schema.empty() &&
      needs_scaling(config.data))
    info.profiles.train.channels = channel_moments(data.train);
  if (!known && config.leaves_tuning() && !is_synthetic(config.data.path)) {
    if (data.train.storage == Storage::sparse && data.schema.empty())
      measure_sparse_values(data.train, info);
    if (config.guards_against_noise() && share.peers != nullptr)
      info.noise = estimate_noise(data.train, goal_for(config.data, data.schema), *share.peers);
  }
  return {std::move(data), std::move(info)};
}

const DataShard& DataShardCache::load(const TrainConfig& config, const Share& share) {
  Request request{config.data, config.test, config.validation,      config.selection.partition,
                  share.index, share.count, config.leaves_tuning(), config.guards_against_noise()};
  if (request.partition.plain()) request.partition.seed = 0;
  // Workers load together, and a failure may have left only some of them with their rows.
  const double held = request == request_ ? 1 : 0;
  if ((share.peers != nullptr ? share.peers->least(held) : held) == 1) return shard_;
  request_.reset();
  shard_ = {};  // To make room.
  shard_ = load_data_shard(config, share);
  request_ = std::move(request);
  return shard_;
}

}  // namespace drover
