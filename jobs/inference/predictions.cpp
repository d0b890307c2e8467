#include "drover/jobs/inference/predictions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "drover/core/csv_text.h"
#include "drover/core/files.h"
#include "drover/core/hdf5.h"

namespace drover {
namespace {

/// If any label needs an escape, backslashes are doubled in all, so that no two become one.
std::vector<std::string> labels_as_lines(const Problem& problem) {
  std::vector<std::string> labels(problem.classes.size());
  for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = problem.class_name(i);
  if (std::ranges::equal(labels, labels, {}, printable)) return labels;
  for (std::string& label : labels) {
    std::string doubled;
    for (const char c : label) doubled.append(c == '\\' ? 2 : 1, c);
    label = printable(doubled);
  }
  return labels;
}

}  // namespace

void Predictions::add(std::span<const double> interpreted) {
  const std::size_t classes = problem_.classes.size();
  if (classes == 0 || probabilities_)
    return static_cast<void>(values_.insert(values_.end(), interpreted.begin(), interpreted.end()));
  for (auto odds = interpreted.begin(); odds != interpreted.end();
       odds += static_cast<std::ptrdiff_t>(classes)) {
    values_.push_back(static_cast<double>(
        std::max_element(odds, odds + static_cast<std::ptrdiff_t>(classes)) - odds));
  }
}

std::size_t Predictions::class_of(std::size_t index) const {
  const std::span<const double> kept = row(index);
  return probabilities_ ? std::ranges::max_element(kept) - kept.begin()
                        : static_cast<std::size_t>(kept[0]);
}

std::string Predictions::text() const {
  const std::vector<std::string> labels = labels_as_lines(problem_);
  std::string lines;
  for (std::size_t i = 0; i < rows(); ++i) {
    if (i > 0) lines += '\n';
    lines += probabilities_ || problem_.classes.empty()
                 ? fmt::format("{:.8g}", fmt::join(row(i), " "))
                 : labels[class_of(i)];
  }
  return lines;
}

std::string Predictions::csv() const {
  std::string lines = "prediction";
  for (std::size_t i = 0; probabilities_ && i < width(); ++i)
    lines.append(",").append(csv_cell("p_" + problem_.class_name(i)));
  for (std::size_t i = 0; i < rows(); ++i) {
    lines += '\n';
    lines += problem_.classes.empty() ? fmt::format("{:.8g}", row(i)[0])
                                      : csv_cell(problem_.class_name(class_of(i)));
    if (probabilities_) lines += fmt::format(",{:.8g}", fmt::join(row(i), ","));
  }
  return lines += '\n';
}

void Predictions::write_hdf5(const std::filesystem::path& path) const {
  hdf5::write_file(path, [&](const hdf5::Object& file) {
    const auto write_labels = [&]<class Label>(const std::vector<Label>& classes) {
      std::vector<Label> labels(rows());
      for (std::size_t i = 0; i < rows(); ++i) labels[i] = classes[class_of(i)];
      file.write<Label>("classes", classes);
      file.write<Label>("predictions", labels);
    };
    std::vector<const char*> words;
    for (const std::string& word : problem_.schema.label().words) words.push_back(word.c_str());
    if (problem_.classes.empty()) {
      file.write<double>("predictions", values_);
    } else {
      words.empty() ? write_labels(problem_.classes) : write_labels(words);
    }
    if (probabilities_) file.write<double>("probabilities", values_, {rows(), width()});
  });
}

void Predictions::write(const std::filesystem::path& path) const {
  if (path.extension() == ".h5" || path.extension() == ".hdf5") return write_hdf5(path);
  replace_file(path, path.extension() == ".csv" ? csv() : text() + '\n');
}

}  // namespace drover
