#include "drover/workers/data/problem.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

std::string describe_samples(Storage storage, const Shape& shape) {
  const std::string_view type = storage == Storage::bytes ? "byte" : "float";
  if (shape.is_image) return fmt::format("{} {} images", shape.text(), type);
  return counted(static_cast<std::int64_t>(shape.size()),
                 fmt::format("{} feature", storage == Storage::sparse ? "sparse" : type));
}

template <class Value>
double sum_of_squares(const std::vector<Value>& values) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                               [](double x) { return x * x; });
}

std::string list_labels(const Problem& problem) {
  constexpr std::size_t kMostListed = 5;
  const std::size_t count = problem.classes.size();
  const auto name = [names = problem.class_names()](std::size_t index) {
    return printable(names[index]);
  };
  if (count > kMostListed) return fmt::format("{}, {} ... {}", name(0), name(1), name(count - 1));
  std::string text = name(0);
  for (std::size_t index = 1; index < count; ++index) text.append(", ").append(name(index));
  return text;
}

bool is_classification(Goal goal, const Profile& train, const std::string& name) {
  if (goal != Goal::automatic) return goal == Goal::classification;
  const std::size_t distinct = train.labels.size();
  if (train.whole_labels && distinct > 100 && distinct > train.rows / 4) {
    throw InputError(name, fmt::format("its {} rows have {} different whole-number labels, which "
                                       "could be classes or amounts; add --task regression or "
                                       "--task classification",
                                       train.rows, distinct));
  }
  return train.whole_labels;
}

std::vector<double> classes_of(const Profile& train, const std::string& name) {
  if (train.labels.size() > Profile::kMaxClasses) {
    throw InputError(name, fmt::format("it has more than {} classes; to predict a number, use "
                                       "--model linear or --task regression",
                                       format_count(Profile::kMaxClasses)));
  }
  if (train.labels.size() == 1) {
    throw InputError(name, fmt::format("every row has the label {}; classification needs at least "
                                       "two classes",
                                       train.labels.begin()->first));
  }
  std::vector<double> classes;
  classes.reserve(train.labels.size());
  for (const auto& [label, weight] : train.labels) classes.push_back(label);
  return classes;
}

std::vector<double> numbered_classes(std::size_t count) {
  std::vector<double> classes(count);
  std::iota(classes.begin(), classes.end(), 0);
  return classes;
}

/// Several labels of 0 and 1 are classes, or tags of which a row may have any.
void pose_several(Goal goal, std::optional<LossKind> loss, const Profile& train,
                  const std::string& name, Problem& problem) {
  if (goal == Goal::regression || (goal == Goal::automatic && !train.binary_labels)) return;
  if (train.one_hot && loss != LossKind::binary_cross_entropy &&
      train.label_shape.extents.size() == 1) {
    problem.classes = numbered_classes(train.label_shape.size());
  } else if (train.binary_labels && loss != LossKind::cross_entropy) {
    problem.loss = LossKind::binary_cross_entropy;
  } else {
    throw InputError(
        name,
        fmt::format(
            "each row has {}, but {}; for amounts, use --task regression", train.label_shape.text(),
            train.binary_labels
                ? "they are not one-hot; for any number of classes in a row, use --loss multilabel"
                : "classes must be written as 0 and 1"));
  }
}

void note_labels(const Dataset& data, Profile& profile) {
  profile.targets.resize(data.label_shape.size());
  for (std::size_t row = 0; row < data.rows(); ++row) {
    profile.weight += data.weight_of(row);
    double sum = 0;
    for (auto moments = profile.targets.begin(); const double label : data.labels_of(row)) {
      moments++->add(label);
      profile.binary_labels &= label == 0 || label == 1;
      profile.negative_labels |= label < 0;
      sum += label;
    }
    profile.one_hot &= profile.binary_labels && sum == 1;
  }
}

/// Each label has its own mean, but those of one quantity share a scale. Otherwise the parts of a
/// field that hardly vary would count for as much as the rest.
std::vector<Scaling> scalings_of(const LabelShape& shape, const std::vector<Moments>& labels,
                                 bool centred) {
  if (!shape.several()) return {labels[0].scaling(centred)};
  std::vector<Moments> spreads(shape.quantities());
  for (std::size_t i = 0; i < labels.size(); ++i)
    spreads[shape.quantity_of(i)].add(
        std::sqrt(labels[i].mean_square_about(centred ? labels[i].mean() : 0)));
  std::vector<Scaling> scalings(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i)
    scalings[i] = {labels[i].scaling(centred).mean,
                   spreads[shape.quantity_of(i)].scaling(false).scale};
  return scalings;
}

void check_labels(const Problem& problem, const Profile& rows, const std::string& name) {
  const auto refuse_if = [&](bool wrong, std::string_view why) {
    if (wrong) throw InputError(name, why);
  };
  refuse_if(
      rows.label_shape != problem.label_shape,
      fmt::format(
          "each of its rows has {}, but the training data's have {}; give both the same shape",
          rows.label_shape.text(), problem.label_shape.text()));
  refuse_if(
      problem.loss == LossKind::poisson && rows.negative_labels,
      "it has a negative label, but --loss poisson is for counts; mend it, or use another loss");
  refuse_if(problem.is_multilabel() && !rows.binary_labels,
            "its labels are not all 0 or 1, as those of the training data are; mend them");
  if (problem.classes.empty()) return;
  refuse_if(problem.label_shape.several() && !rows.one_hot,
            "its labels are not one-hot, as those of the training data are; mend them, or train "
            "with --loss multilabel");
  for (const auto& [label, weight] : rows.labels) {
    if (std::ranges::binary_search(problem.classes, label)) continue;
    throw InputError(name, fmt::format("its label {} is not among the training data's ({}); give "
                                       "both files the same labels, or fine-tune with --new-head",
                                       label, list_labels(problem)));
  }
}

}  // namespace

void count_ignored_features(const Dataset& data, const Share& share,
                            const std::function<bool(std::uint64_t)>& is_ignored) {
  std::int64_t ignored = 0;
  data.for_each_block([&](const Dataset& block) {
    for (std::size_t entry = 0; entry < block.columns.size(); ++entry)
      ignored += is_ignored(block.column(entry)) ? 1 : 0;
  });
  if (ignored > 0)
    share.warn("values of features that the model has no weight for were ignored", ignored);
}

void count_features_beyond(std::size_t width, const Dataset& data, const Share& share) {
  if (data.storage == Storage::sparse && data.shape.size() > width)
    count_ignored_features(data, share, [=](std::uint64_t index) { return index >= width; });
}

void check_test(const Problem& problem, const Profile& test, const std::string& name) {
  if (test.storage != problem.storage ||
      (test.storage != Storage::sparse && test.shape != problem.shape)) {
    throw InputError(name, fmt::format("it has {}, but the training data has {}",
                                       describe_samples(test.storage, test.shape),
                                       describe_samples(problem.storage, problem.shape)));
  }
  if (test.rows > 0) check_labels(problem, test, name);
}

Profile Profile::of(const Dataset& data, Goal goal) {
  if (data.on_disk()) {
    Profile whole{data.storage, data.shape, 0, data.label_shape};
    data.for_each_block([&](const Dataset& block) { whole += of(block, goal); });
    return whole;
  }
  Profile profile{data.storage, data.shape, data.rows(), data.label_shape};
  note_labels(data, profile);
  if (goal == Goal::regression) {
    profile.squared_inputs =
        sum_of_squares(data.values) + kByteScale * kByteScale * sum_of_squares(data.bytes);
    return profile;
  }
  for (std::size_t row = 0; row < data.rows(); ++row) {
    const double label = main_label(data.labels_of(row));
    if (profile.labels.size() <= kMaxClasses) profile.labels[label] += data.weight_of(row);
    if (label == std::floor(label)) continue;
    profile.whole_labels = false;
    if (goal == Goal::automatic) {
      profile.labels = {{label, 1}};  // One is enough to show that these are not classes.
      break;
    }
  }
  return profile;
}

Profile& Profile::operator+=(const Profile& other) {
  const bool same_rows = storage == Storage::sparse || shape == other.shape;
  if (storage != other.storage || !same_rows || label_shape != other.label_shape) {
    throw InputError(
        "the workers read different kinds of data; check the path on every host, and what a glob "
        "matches");
  }
  shape.channels = std::max(shape.channels, other.shape.channels);
  rows += other.rows;
  weight += other.weight;
  const auto add = [](std::vector<Moments>& to, const std::vector<Moments>& more) {
    to.resize(std::max(to.size(), more.size()));
    for (std::size_t i = 0; i < more.size(); ++i) to[i] += more[i];
  };
  add(targets, other.targets);
  add(channels, other.channels);
  squared_inputs += other.squared_inputs;
  main_effects += other.main_effects;
  add_labels(other);
  return *this;
}

void Profile::add_labels(const Profile& other) {
  whole_labels = whole_labels && other.whole_labels;
  binary_labels = binary_labels && other.binary_labels;
  one_hot = one_hot && other.one_hot;
  negative_labels = negative_labels || other.negative_labels;
  if (labels.size() > kMaxClasses) return;
  for (const auto& [label, its_weight] : other.labels) labels[label] += its_weight;
}

std::vector<Moments> channel_moments(const Dataset& data) {
  std::vector<Moments> channels(data.shape.channels);
  data.for_each_block([&](const Dataset& block) {
    for (auto value = block.values.begin(); value != block.values.end();) {
      for (Moments& channel : channels) channel.add(*value++);
    }
  });
  return channels;
}

void Problem::standardise(const Profile& train, bool centred) {
  if (loss == LossKind::poisson) {
    // A scale adds to the logarithm of a rate, as a bias does.
    if (centred) target_scalings = scalings_of(label_shape, train.targets, false);
  } else if (goal() == Goal::regression && !is_clustering() && target_scalings.empty()) {
    target_scalings = scalings_of(label_shape, train.targets, centred);
  }
  for (const Moments& channel : train.channels) channels.push_back(channel.scaling(centred));
}

Problem Problem::without_class_weights() const {
  Problem plain = *this;
  plain.class_weights.clear();
  return plain;
}

std::vector<float> Problem::targets(const Dataset& data) const {
  const std::size_t stride = target_stride();
  std::vector<float> result(data.rows_in_memory() * stride);
  for (std::size_t row = 0; row < data.rows_in_memory(); ++row) {
    // Rows that are only to be predicted have any one label, and get some target.
    const std::span<const double> labels = data.labels_of(row);
    float* target = &result[row * stride];
    double weight = weight_scale * data.weight_of(row);
    if (classes.empty()) {
      for (std::size_t i = 0; i < labels.size(); ++i)
        target[i] = static_cast<float>(target_scaling(i).standardised(labels[i]));
    } else {
      const auto place = std::lower_bound(classes.begin(), classes.end() - 1, main_label(labels)) -
                         classes.begin();
      target[0] = static_cast<float>(place);
      if (!class_weights.empty()) weight *= class_weights[place];
    }
    target[stride - 1] = static_cast<float>(weight);
  }
  return result;
}

double Problem::predicted(std::size_t label, double output) const {
  return target_scaling(label).restored(loss == LossKind::poisson ? std::exp(output) : output);
}

double Problem::loss_unit() const {
  const bool squared = loss == LossKind::squared_error || loss == LossKind::huber;
  Moments units;
  for (const Scaling& each : target_scalings) units.add(each.scale * (squared ? each.scale : 1));
  return units.count > 0 ? units.mean() : 1;
}

std::vector<std::string> Problem::class_names() const {
  std::vector<std::string> names = schema.label().words;
  if (!names.empty()) return names;
  if (!label_shape.several()) {
    for (const double label : classes) names.push_back(fmt::format("{}", label));
  } else if (schema.has_header) {
    for (const std::size_t column : schema.labels()) names.push_back(schema.columns[column].name);
  } else {
    while (names.size() < label_shape.size()) names.push_back(std::to_string(names.size()));
  }
  return names;
}

std::string Problem::describe() const {
  std::string samples =
      !schema.keyed ? describe_samples(storage, shape)
                    : fmt::format("{} and {}", counted(std::ssize(schema.fields()), "field"),
                                  counted(static_cast<std::int64_t>(schema.numbers()), "number"));
  if (is_clustering()) return samples;
  if (is_multilabel()) return fmt::format("{}, any of {}", samples, label_shape.text());
  if (classes.empty() && label_shape.several())
    return fmt::format("{}, {} numeric targets", samples, fmt::join(label_shape.extents, "x"));
  if (classes.empty()) return samples + ", a numeric target";
  return fmt::format("{}, {} ({})", samples, counted(std::ssize(classes), "class"),
                     list_labels(*this));
}

Problem pose_problem(Goal goal, const Profile& train, const std::string& train_name,
                     const Profile& test, const std::string& test_name, const Schema& schema,
                     std::optional<LossKind> loss) {
  if (train.rows == 0) throw InputError(train_name, "it has no rows, only comments or blank lines");
  if (train.shape.size() == 0) {
    throw InputError(train_name,
                     loss == LossKind::squared_distance
                         ? "it has no features; if it is a table of one column, add --format csv"
                         : "it has labels but no features; write them as index:value");
  }
  Problem problem{.storage = train.storage,
                  .shape = train.shape,
                  .schema = schema,
                  .label_shape = train.label_shape};
  if (goal == Goal::regression && loss) problem.loss = *loss;
  if (loss == LossKind::squared_distance) {
    problem.loss = *loss;
    return problem;
  }
  if (train.label_shape.several()) {
    pose_several(goal, loss, train, train_name, problem);
  } else if (loss == LossKind::binary_cross_entropy) {
    throw InputError(train_name,
                     "each row has one label, but --loss multilabel needs a 0 or 1 for each class; "
                     "name several with --label-column, or give --labels of shape [N, K]");
  } else if (schema.empty() ? is_classification(goal, train, train_name) : !schema.numeric_target) {
    problem.classes = classes_of(train, train_name);
    // A rare class may have been held out altogether.
    if (!schema.label().words.empty())
      problem.classes = numbered_classes(schema.label().words.size());
  } else if (!schema.empty() && problem.loss != LossKind::poisson) {
    problem.target_scalings = {schema.label().scaling()};
  }
  check_labels(problem, train, train_name);
  if (test.rows > 0) check_test(problem, test, test_name);
  return problem;
}

}  // namespace drover
