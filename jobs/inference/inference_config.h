#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "drover/jobs/runtime/config.h"

namespace drover {

/// What the user asks of the participants that are to test a model.
struct TestingRequest {
  std::optional<double> tolerance;  ///< Set to choose by deviation,
  std::optional<double> range;
  std::optional<double> confidence;
  std::optional<double> overcommit;

  std::string samples;  ///< and this to choose by category: "cat=10,dog=5", or a CSV file.
  std::optional<std::int64_t> budget;
  bool exact = false;
  std::optional<double> model_size;

  std::string profiles;
  std::string updates;

  bool chooses() const { return tolerance || !samples.empty(); }
};

struct TestingConfig {
  TestingRequest testing;
};

struct SelectConfig : JobConfig, TestingConfig {};

/// Of the commands that run a saved model.
struct InferenceConfig : JobConfig, DataConfig {
  std::filesystem::path checkpoint;
  std::optional<Split> split;
};

struct PredictConfig : InferenceConfig {
  bool probabilities = false;
  std::vector<std::string> kept_columns;
};

struct EvaluateConfig : InferenceConfig, SelectionConfig, TestingConfig, EnvironmentConfig {
  std::int64_t episodes = 0;  ///< These three are for a policy.
  bool greedy = false;
  std::filesystem::path record;

  void derive() { selection.partition.seed = seed; }
};

}  // namespace drover
