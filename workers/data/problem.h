#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/scaling.h"
#include "drover/workers/data/schema.h"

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
  Moments targets;                ///< Of the labels, as numbers.
  std::vector<Moments> channels;  ///< Empty unless they are to be standardised.
  double squared_inputs = 0;      ///< A sum over the rows, if the goal is regression.
  double main_effects = 0;        ///< Their share of a keyed target's variance, times the rows.

  static Profile of(const Dataset& data, Goal goal);
  Profile& operator+=(const Profile& other);
  /// Takes in only which labels the other has.
  void add_labels(const Profile& other);
};

/// Of each split. Those that a run lacks have no rows.
struct Profiles {
  Profile train, test, validation;

  Profiles& operator+=(const Profiles& other) {
    train += other.train, test += other.test, validation += other.validation;
    return *this;
  }
};

/// Of each channel of rows of floats. A row that is no image has a channel for each value.
std::vector<Moments> channel_moments(const Dataset& data);

/// What is to be learnt, as every rank understands it.
struct Problem {
  Storage storage = Storage::floats;
  Shape shape;
  std::vector<double> classes;  ///< The user's labels, rising. Empty for regression.
  Schema schema;   ///< If labels are text, `classes` are places among its label's words.
  Scaling target;  ///< Of a numeric label.
  std::vector<Scaling>
      channels;  ///< Of floats that have no schema; if empty, they enter as they are.

  bool operator==(const Problem&) const = default;

  /// Scales data that has no schema by its training rows. Unless `centred`, 0 stays 0.
  void standardise(const Profile& train, bool centred);

  /// What the loss takes: each label's place among the classes, or the label itself, standardised.
  std::vector<float> targets(const std::vector<double>& labels) const;
  /// What turns a loss on those targets into one in the user's units.
  double loss_unit() const { return target.scale * target.scale; }
  /// As the user wrote it.
  std::string class_name(std::size_t index) const;

  /// "1x28x28 images, 10 classes"
  std::string describe() const;
};

/// Warns of the entries of sparse rows whose features the model has no weight for.
void count_ignored_features(const Dataset& data, const Share& share,
                            const std::function<bool(std::uint64_t)>& is_ignored);
/// Likewise for a dense model of that width.
void count_features_beyond(std::size_t width, const Dataset& data, const Share& share);

/// Refuses rows that a model of the problem could not score.
void check_test(const Problem& problem, const Profile& test, const std::string& name);

/// Decides the problem, and refuses data that does not pose one. `test` may have no rows.
/// The names are for messages.
Problem pose_problem(Goal goal, const Profile& train, const std::string& train_name,
                     const Profile& test, const std::string& test_name, const Schema& schema = {});

}  // namespace drover
