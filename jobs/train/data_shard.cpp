#include "drover/jobs/train/data_shard.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/core/text.h"
#include "drover/workers/data/peers.h"
#include "drover/workers/data/tabular/contents.h"
#include "drover/workers/sparse/main_effects.h"

namespace drover {

namespace {

Goal goal_for(const Source& source, const Schema& schema) {
  if (source.known && !source.new_labels)
    return source.known->classes.empty() ? Goal::regression : Goal::classification;
  if (schema.empty()) return source.goal;
  return schema.numeric_target ? Goal::regression : Goal::classification;
}

/// Synthetic data is made at a scale that suits a model.
bool needs_scaling(const Source& source, const Schema& schema) {
  return source.standardise && schema.empty() && !is_synthetic(source.path);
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
  Problem problem = pose_problem(source.goal, whole, source.path, {}, "", schema);
  if (needs_scaling(source, schema)) problem.standardise(data.train, config.bias);

  // Schema inference says the same, with the column's name.
  if (schema.empty() && source.goal == Goal::automatic && !is_synthetic(source.path) &&
      problem.classes.size() > Contents::kFewValues) {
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
        printable(problem.class_name(first - problem.classes.begin())),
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
    problem.target = fresh.target;
  } else if (source.goal != Goal::automatic && source.goal != goal_for(source, schema)) {
    throw InputError(fmt::format(
        "the checkpoint's model is for {}, which does not go with this --model or --task; leave "
        "that out, or use --init-from with --new-head",
        problem.describe()));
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
  return problem;
}

DataShard load_data_shard(const TrainConfig& config, Share share) {
  RankInfo info;
  share.warnings = &info.warnings;
  Splits data =
      load_splits(config.data, config.test, share, config.selection.partition, config.validation);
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
      choosing && goal_for(config.data, data.schema) != Goal::regression)
    info.test_labels = count_labels(*choosing);
  if (!known && data.train.storage == Storage::floats && needs_scaling(config.data, data.schema))
    info.profiles.train.channels = channel_moments(data.train);
  return {std::move(data), std::move(info)};
}

const DataShard& DataShardCache::load(const TrainConfig& config, const Share& share) {
  Request request{config.data, config.test, config.validation, config.selection.partition,
                  share.index, share.count};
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
