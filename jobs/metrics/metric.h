#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace drover {

/// What was measured of a model at one step, by the names that the summary uses.
using Figures = std::map<std::string, double, std::less<>>;

/// The names of all figures by which models can be compared.
const std::vector<std::string>& metric_names();
/// The figure that --metric `text` means, which may leave out its "test_".
std::optional<std::string> find_metric(std::string_view text);
/// Whether the name of a script's own figure says which way is better: by min: or max: before it,
/// or by a usual ending, such as loss or accuracy.
bool has_direction(std::string_view name);
/// The like figure on the validation data, for one on the test data; any other is itself.
std::string on_validation(std::string_view name);
/// For a heading, as in "Test accuracy".
std::string metric_title(std::string_view name);

/// Decides which of two models is the better: for best.h5, for --patience, and in a sweep.
struct Metric {
  /// Greater is better.
  using Merit = std::pair<double, double>;

  std::string name;
  std::string tie_break;  ///< The figure that decides between equals, if any does.

  /// The name, without any min: or max: before it.
  std::string figure() const;
  /// Nothing if the figure was not measured.
  std::optional<double> score(const Figures& figures) const;
  std::optional<Merit> merit(const Figures& figures) const;
  /// Negates the score of a metric for which less is better.
  double oriented(double score) const;
};

}  // namespace drover
