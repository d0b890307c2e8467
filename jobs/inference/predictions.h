#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "drover/workers/data/problem.h"

namespace drover {

/// A model's answers, in the order of the rows, and the forms in which users take them.
class Predictions {
 public:
  /// With `probabilities`, it keeps those of every class.
  Predictions(const Problem& problem, bool probabilities)
      : problem_(problem), probabilities_(probabilities) {}

  /// The numbers that it keeps of a row.
  std::size_t width() const { return probabilities_ ? problem_.classes.size() : 1; }
  std::size_t rows() const { return values_.size() / width(); }
  std::vector<double>& values() { return values_; }

  /// Adds rows as SavedModel::interpret gives them.
  void add(std::span<const double> interpreted);

  /// A line for each row, without the last one's end.
  std::string text() const;
  /// As CSV or HDF5 if its name ends so, and otherwise as text.
  void write(const std::filesystem::path& path) const;

 private:
  std::span<const double> row(std::size_t index) const {
    return std::span(values_).subspan(index * width(), width());
  }
  std::size_t class_of(std::size_t index) const;
  std::string csv() const;
  void write_hdf5(const std::filesystem::path& path) const;

  const Problem& problem_;
  bool probabilities_;
  std::vector<double> values_;  // Probabilities, the places of classes, or targets.
};

}  // namespace drover
