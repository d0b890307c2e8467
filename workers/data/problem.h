#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "drover/workers/data/dataset.h"
#include "drover/workers/data/scaling.h"
#include "drover/workers/data/schema.h"

namespace drover {

enum class Goal : std::uint8_t { automatic, classification, regression };

inline Goal goal_of(LossKind loss) {
  return loss == LossKind::cross_entropy || loss == LossKind::binary_cross_entropy
             ? Goal::classification
             : Goal::regression;
}

/// What a worker tells the others about its share. Profiles add up to that of the whole data.
struct Profile {
  static constexpr std::size_t kMaxClasses = 100'000;

  Storage storage = Storage::floats;
  Shape shape;
  std::size_t rows = 0;
  LabelShape label_shape;
  double weight = 0;  ///< Of all the rows.

  bool whole_labels = true;
  bool binary_labels = true;  ///< All are 0 or 1,
  bool one_hot = true;        ///< and each row has one 1.
  bool negative_labels = false;
  /// The weight of each main_label. They are kept only while they might be classes, and no more
  /// than kMaxClasses + 1 of them.
  std::map<double, double> labels;
  std::vector<Moments> targets;   ///< Of each of a row's labels, as numbers.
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
  Schema schema;  ///< If labels are text, `classes` are places among its label's words.
  std::vector<Scaling> target_scalings;  ///< Of numeric labels; if empty, they enter as they are.
  std::vector<Scaling>
      channels;  ///< Of floats that have no schema; if empty, they enter as they are.
  LabelShape label_shape;
  LossKind loss = LossKind::squared_error;  ///< Unless there are classes, when the model chooses.

  // These two are worked out in each launch, and give the training rows a mean weight of 1.
  double weight_scale = 1;
  std::vector<double> class_weights;  ///< Empty, or one for each class.

  bool operator==(const Problem&) const = default;

  bool is_clustering() const { return loss == LossKind::squared_distance; }
  /// Whether each row may have any of several labels.
  bool is_multilabel() const { return classes.empty() && loss == LossKind::binary_cross_entropy; }
  Goal goal() const {
    return classes.empty() && !is_multilabel() ? Goal::regression : Goal::classification;
  }

  /// Scales whatever the schema does not by the training rows. Unless `centred`, 0 stays 0.
  void standardise(const Profile& train, bool centred);
  Scaling target_scaling(std::size_t label = 0) const {
    return target_scalings.empty() ? Scaling() : target_scalings[label];
  }
  /// Held-out rows keep their own weights, but not those of their classes.
  Problem without_class_weights() const;

  /// What the loss takes of each row in memory: its label's place among the classes, or its labels
  /// themselves, standardised; and then its weight.
  std::vector<float> targets(const Dataset& data) const;
  /// How many of those a row has.
  std::size_t target_stride() const { return (classes.empty() ? label_shape.size() : 1) + 1; }
  /// What a model's output says of a numeric label, in the user's units.
  double predicted(std::size_t label, double output) const;
  /// What turns a loss on those targets into one in the user's units.
  double loss_unit() const;
  /// As the user wrote them. Several labels go by their columns' names, or by their places.
  std::vector<std::string> class_names() const;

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
                     const Profile& test, const std::string& test_name, const Schema& schema = {},
                     std::optional<LossKind> loss = {});

}  // namespace drover
