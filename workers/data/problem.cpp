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
  const auto name = [&](std::size_t index) { return printable(problem.class_name(index)); };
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
                                       *train.labels.begin()));
  }
  return {train.labels.begin(), train.labels.end()};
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
  if (problem.classes.empty()) return;
  for (const double label : test.labels) {
    if (std::ranges::binary_search(problem.classes, label)) continue;
    throw InputError(name, fmt::format("its label {} is not among the training data's ({}); give "
                                       "both files the same labels, or fine-tune with --new-head",
                                       label, list_labels(problem)));
  }
}

Profile Profile::of(const Dataset& data, Goal goal) {
  if (data.on_disk()) {
    Profile whole{data.storage, data.shape};
    data.for_each_block([&](const Dataset& block) { whole += of(block, goal); });
    return whole;
  }
  Profile profile{data.storage, data.shape, data.rows()};
  for (const double label : data.labels) profile.targets.add(label);
  if (goal == Goal::regression) {
    profile.squared_inputs =
        sum_of_squares(data.values) + kByteScale * kByteScale * sum_of_squares(data.bytes);
    return profile;
  }
  for (const double label : data.labels) {
    if (profile.labels.size() <= kMaxClasses) profile.labels.insert(label);
    if (label == std::floor(label)) continue;
    profile.whole_labels = false;
    if (goal == Goal::automatic) {
      profile.labels = {label};  // One is enough to show that these are not classes.
      break;
    }
  }
  return profile;
}

Profile& Profile::operator+=(const Profile& other) {
  const bool same_rows = storage == Storage::sparse || shape == other.shape;
  if (storage != other.storage || !same_rows) {
    throw InputError(
        "the workers read different kinds of data; check the path on every host, and what a glob "
        "matches");
  }
  shape.channels = std::max(shape.channels, other.shape.channels);
  rows += other.rows;
  targets += other.targets;
  channels.resize(std::max(channels.size(), other.channels.size()));
  for (std::size_t i = 0; i < other.channels.size(); ++i) channels[i] += other.channels[i];
  squared_inputs += other.squared_inputs;
  main_effects += other.main_effects;
  add_labels(other);
  return *this;
}

void Profile::add_labels(const Profile& other) {
  whole_labels = whole_labels && other.whole_labels;
  if (labels.size() <= kMaxClasses) labels.insert(other.labels.begin(), other.labels.end());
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
  if (!schema.empty()) return;
  if (classes.empty()) target = train.targets.scaling(centred);
  for (const Moments& channel : train.channels) channels.push_back(channel.scaling(centred));
}

std::vector<float> Problem::targets(const std::vector<double>& labels) const {
  std::vector<float> result(labels.size());
  std::ranges::transform(labels, result.begin(), [&](double label) {
    if (classes.empty()) return static_cast<float>(target.standardised(label));
    // Rows that are only to be predicted have any label, and get some class.
    return static_cast<float>(std::lower_bound(classes.begin(), classes.end() - 1, label) -
                              classes.begin());
  });
  return result;
}

std::string Problem::class_name(std::size_t index) const {
  const std::vector<std::string>& words = schema.label().words;
  return words.empty() ? fmt::format("{}", classes.at(index))
                       : words.at(static_cast<std::size_t>(classes.at(index)));
}

std::string Problem::describe() const {
  const std::string samples =
      !schema.keyed ? describe_samples(storage, shape)
                    : fmt::format("{} and {}", counted(std::ssize(schema.fields()), "field"),
                                  counted(static_cast<std::int64_t>(schema.numbers()), "number"));
  if (classes.empty()) return samples + ", a numeric target";
  return fmt::format("{}, {} ({})", samples, counted(std::ssize(classes), "class"),
                     list_labels(*this));
}

Problem pose_problem(Goal goal, const Profile& train, const std::string& train_name,
                     const Profile& test, const std::string& test_name, const Schema& schema) {
  if (train.rows == 0) throw InputError(train_name, "it has no rows, only comments or blank lines");
  if (train.shape.size() == 0) {
    throw InputError(train_name, "it has labels but no features; write them as index:value");
  }
  Problem problem{train.storage, train.shape, {}, schema, schema.label().scaling()};
  if (schema.empty() ? is_classification(goal, train, train_name) : !schema.numeric_target)
    problem.classes = classes_of(train, train_name);
  // A rare class may have been held out altogether.
  if (!schema.label().words.empty()) {
    problem.classes.resize(schema.label().words.size());
    std::iota(problem.classes.begin(), problem.classes.end(), 0);
  }
  if (test.rows > 0) check_test(problem, test, test_name);
  return problem;
}

}  // namespace drover
