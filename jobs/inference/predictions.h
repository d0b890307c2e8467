#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "drover/workers/data/problem.h"

namespace drover {

/// Whether an --out stands for a file on each rank.
inline bool names_parts(const std::filesystem::path& out) {
  return out.filename().string().find('*') != std::string::npos;
}

/// A model's answers, in the order of the rows, and the forms in which users take them.
class Predictions {
 public:
  /// With `probabilities`, it keeps those of every class. Each row carries a text for each of the
  /// `kept` columns.
  Predictions(const Problem& problem, bool probabilities, std::vector<std::string> kept)
      : problem_(problem), probabilities_(probabilities), kept_(std::move(kept)) {}

  std::size_t rows() const { return values_.size() / width(); }

  /// Adds rows as SavedModel::interpret gives them,
  void add(std::span<const double> interpreted);
  /// and, in the same order, their kept cells.
  void add_kept(std::string_view cell) { cells_.emplace_back(cell); }
  /// Has each row say which it is of the whole data. They are added in the same order.
  void add_number(std::int64_t row) { numbers_.push_back(row); }
  void show_numbers() { numbered_ = true; }

  std::string pack() const;
  /// Adds the rows of packed shares, to which they were dealt in turn.
  void interleave(const std::vector<std::string>& shares);

  /// A line for each row, without the last one's end.
  std::string text() const;
  /// As CSV or HDF5 if its name ends so, and otherwise as text.
  void write(const std::filesystem::path& path) const;

 private:
  /// The numbers that it keeps of a row.
  std::size_t width() const {
    return problem_.classes.empty() ? problem_.label_shape.size()
           : probabilities_         ? problem_.classes.size()
                                    : 1;
  }
  std::span<const double> row(std::size_t index) const {
    return std::span(values_).subspan(index * width(), width());
  }
  std::span<const std::string> cells_of(std::size_t index) const {
    return std::span(cells_).subspan(index * kept_.size(), kept_.size());
  }
  std::size_t class_of(std::size_t index) const;
  /// What is predicted of some rows that have no class: their targets, or a 0 or 1 for each label.
  std::vector<double> decided(std::span<const double> values) const;
  std::string csv_header() const;
  std::string csv() const;
  void write_hdf5(const std::filesystem::path& path) const;

  const Problem& problem_;
  bool probabilities_;
  bool numbered_ = false;
  std::vector<std::string> kept_;
  std::vector<double> values_;  // Probabilities, the places of classes, or targets.
  std::vector<std::string> cells_;
  std::vector<std::int64_t> numbers_;
};

}  // namespace drover
