#include "drover/jobs/inference/predictions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "drover/core/csv_text.h"
#include "drover/core/files.h"
#include "drover/core/hdf5.h"

namespace drover {
namespace {

/// If any label needs an escape, backslashes are doubled in all, so that no two become one.
std::vector<std::string> labels_as_lines(const Problem& problem) {
  std::vector<std::string> labels = problem.class_names();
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

std::string Predictions::pack() const {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(values_.data());
  std::string packed;
  nlohmann::json::to_cbor(
      {nlohmann::json::binary({bytes, bytes + std::span(values_).size_bytes()}), cells_}, packed);
  return packed;
}

void Predictions::interleave(const std::vector<std::string>& shares) {
  std::vector<Predictions> parts;
  for (const std::string& share : shares) {
    const nlohmann::json unpacked = nlohmann::json::from_cbor(share);
    const std::vector<std::uint8_t>& bytes = unpacked[0].get_binary();
    Predictions& part = parts.emplace_back(problem_, probabilities_, kept_);
    part.values_.resize(bytes.size() / sizeof(double));
    std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(part.values_.data()));
    unpacked[1].get_to(part.cells_);
  }
  for (std::size_t i = 0; !parts.empty() && i < parts.front().rows(); ++i) {
    for (const Predictions& part : parts) {
      if (i >= part.rows()) break;
      std::ranges::copy(part.row(i), std::back_inserter(values_));
      std::ranges::copy(part.cells_of(i), std::back_inserter(cells_));
    }
  }
}

std::vector<double> Predictions::decided(std::span<const double> values) const {
  std::vector<double> result(values.begin(), values.end());
  if (problem_.is_multilabel())
    std::ranges::transform(values, result.begin(), [](double p) { return p > 0.5 ? 1 : 0; });
  return result;
}

std::string Predictions::text() const {
  const std::vector<std::string> labels = labels_as_lines(problem_);
  std::string lines;
  for (std::size_t i = 0; i < rows(); ++i) {
    if (i > 0) lines += '\n';
    if (numbered_) lines += fmt::format("{}\t", numbers_[i]);
    for (const std::string& cell : cells_of(i)) lines.append(printable(cell)).append("\t");
    lines += probabilities_             ? fmt::format("{:.8g}", fmt::join(row(i), " "))
             : problem_.classes.empty() ? fmt::format("{:.8g}", fmt::join(decided(row(i)), " "))
                                        : labels[class_of(i)];
  }
  return lines;
}

std::string Predictions::csv_header() const {
  std::vector<std::string> names = kept_;
  if (numbered_) names.insert(names.begin(), "row");
  const auto add_each = [&](const char* prefix) {
    for (const std::string& name : problem_.class_names()) names.push_back(prefix + name);
  };
  problem_.classes.empty() && width() > 1 ? add_each("prediction_")
                                          : static_cast<void>(names.emplace_back("prediction"));
  if (probabilities_) add_each("p_");
  std::ranges::transform(names, names.begin(), csv_cell);
  return fmt::format("{}\n", fmt::join(names, ","));
}

std::string Predictions::csv() const {
  const std::vector<std::string> classes = problem_.class_names();
  std::string lines = csv_header();
  for (std::size_t i = 0; i < rows(); ++i) {
    if (numbered_) lines += fmt::format("{},", numbers_[i]);
    for (const std::string& cell : cells_of(i)) lines.append(csv_cell(cell)).append(",");
    lines += problem_.classes.empty() ? fmt::format("{:.8g}", fmt::join(decided(row(i)), ","))
                                      : csv_cell(classes[class_of(i)]);
    if (probabilities_) lines += fmt::format(",{:.8g}", fmt::join(row(i), ","));
    lines += '\n';
  }
  return lines;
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
    hdf5::Dimensions extents =
        problem_.classes.empty() ? problem_.label_shape.extents : hdf5::Dimensions{width()};
    extents.insert(extents.begin(), rows());
    if (problem_.classes.empty()) {
      file.write<double>("predictions", decided(values_), extents);
    } else {
      words.empty() ? write_labels(problem_.classes) : write_labels(words);
    }
    if (probabilities_) file.write<double>("probabilities", values_, extents);
    if (numbered_) file.write<std::int64_t>("rows", numbers_);
    if (kept_.empty()) return;
    std::vector<const char*> cells(cells_.size());
    std::ranges::transform(cells_, cells.begin(), &std::string::c_str);
    file.write<const char*>("kept", cells, {rows(), kept_.size()})
        .set("columns", fmt::format("{}", fmt::join(kept_, ",")));
  });
}

void Predictions::write(const std::filesystem::path& path) const {
  if (path.extension() == ".h5" || path.extension() == ".hdf5") return write_hdf5(path);
  replace_file(
      path, path.extension() == ".csv" ? csv() : text() + (numbered_ && rows() == 0 ? "" : "\n"));
}

}  // namespace drover
