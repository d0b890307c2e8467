#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/tabular/schema.h"

namespace drover {

enum class Goal : std::uint8_t { automatic, classification, regression };

/// What a worker tells the others about its share. Profiles add up to that of the whole data.
struct Profile {
  static constexpr std::size_t kMaxClasses = 100'000;

  Storage storage = Storage::floats;
  Shape shape;
  std::size_t rows = 0;

  bool whole_labels = true;
  /// Kept only while they might be classes, and no more than kMaxClasses + 1 of them.
  std::set<double> labels;
  double squared_labels = 0;  ///< Sums over the rows;
  double squared_inputs = 0;  ///< this one only if the goal is regression.

  static Profile of(const Dataset& data, Goal goal);
  Profile& operator+=(const Profile& other);
};

/// What is to be learnt, as every rank understands it.
struct Problem {
  Storage storage = Storage::floats;
  Shape shape;
  std::vector<double> classes;  ///< The user's labels, rising. Empty for regression.
  Schema schema;  ///< If labels are text, `classes` are places among its label's words.

  bool operator==(const Problem&) const = default;

  /// What the loss takes: each label's place among the classes, or the label itself, standardised.
  std::vector<float> targets(const std::vector<double>& labels) const;
  /// What turns a loss on those targets into one in the user's units.
  double loss_unit() const { return schema.label().scale * schema.label().scale; }
  /// As the user wrote it.
  std::string class_name(std::size_t index) const;

  /// "1x28x28 images, 10 classes"
  std::string describe() const;
};

/// Refuses rows that a model of the problem could not score.
void check_test(const Problem& problem, const Profile& test, const std::string& name);

/// Decides the problem, and refuses data that does not pose one. `test` may have no rows.
/// The names are for messages.
Problem pose_problem(Goal goal, const Profile& train, const std::string& train_name,
                     const Profile& test, const std::string& test_name, const Schema& schema = {});

}  // namespace drover
