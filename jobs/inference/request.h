#pragma once

#include <cstdint>
#include <optional>
#include <string>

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

}  // namespace drover
