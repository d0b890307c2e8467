#include "drover/jobs/inference/confusion.h"

#include <algorithm>

#include "drover/core/text.h"

namespace drover {

Confusion blank_confusion(const Problem& problem) {
  constexpr std::size_t kMostClasses = 1000;
  const std::size_t classes = problem.classes.size() <= kMostClasses ? problem.classes.size() : 0;
  return {classes, std::vector<std::int64_t>(classes)};
}

void count_predictions(std::span<const double> probabilities, std::span<const float> targets,
                       Confusion& confusion) {
  for (std::size_t row = 0; row < targets.size() / 2; ++row) {
    const std::span<const double> odds =
        probabilities.subspan(row * confusion.size(), confusion.size());
    ++confusion.at(
        static_cast<std::size_t>(targets[2 * row]))[std::ranges::max_element(odds) - odds.begin()];
  }
}

std::string describe(const Confusion& confusion, const Problem& problem) {
  constexpr std::size_t kMostShown = 20;
  if (confusion.empty() || confusion.size() > kMostShown) return "";
  std::vector<std::vector<std::string>> rows{{"true \\ predicted"}};
  for (std::size_t truth = 0; truth < confusion.size(); ++truth) {
    rows.front().push_back(printable(problem.class_names()[truth]));
    rows.push_back({rows.front().back()});
    for (const std::int64_t count : confusion[truth]) rows.back().push_back(format_count(count));
  }
  return format_table(rows);
}

}  // namespace drover
