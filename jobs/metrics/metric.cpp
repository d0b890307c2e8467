#include "drover/jobs/metrics/metric.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace drover {
namespace {

struct Known {
  std::string_view name;
  std::string_view title;
  bool less_is_better;
};

constexpr std::array kKnown{
    Known{"mean_return", "Mean return of the last 100 episodes", false},
    Known{"test_accuracy", "Test accuracy", false},
    Known{"test_mse", "Test mean squared error", true},
    Known{"test_mae", "Test mean absolute error", true},
    Known{"test_r2", "Test coefficient of determination", false},
    Known{"test_loss", "Test loss", true},
    Known{"test_auc", "Test area under the ROC curve", false},
    Known{"validation_accuracy", "Validation accuracy", false},
    Known{"validation_mse", "Validation mean squared error", true},
    Known{"validation_mae", "Validation mean absolute error", true},
    Known{"validation_r2", "Validation coefficient of determination", false},
    Known{"validation_loss", "Validation loss", true},
    Known{"validation_auc", "Validation area under the ROC curve", false},
    Known{"train_loss", "Objective on all the training data", true},
};

bool ends_with_any(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view end) { return name.ends_with(end); });
}

bool sounds_like_a_cost(std::string_view name) {
  return ends_with_any(name, {"loss", "error", "mse", "mae", "perplexity"});
}

bool states_direction(std::string_view name) {
  return name.starts_with("min:") || name.starts_with("max:");
}

Known look_up(std::string_view name) {
  const auto* found = std::ranges::find(kKnown, name, &Known::name);
  if (found != kKnown.end()) return *found;
  return {name, name, states_direction(name) ? name.starts_with("min:") : sounds_like_a_cost(name)};
}

}  // namespace

const std::vector<std::string>& metric_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all(kKnown.size());
    std::ranges::transform(kKnown, all.begin(), &Known::name);
    return all;
  }();
  return names;
}

std::optional<std::string> find_metric(std::string_view text) {
  for (const std::string& name : metric_names()) {
    if (name == text || name == std::string("test_").append(text)) return name;
  }
  return std::nullopt;
}

bool has_direction(std::string_view name) {
  return states_direction(name) || sounds_like_a_cost(name) ||
         ends_with_any(name, {"accuracy", "auc", "r2", "return"});
}

std::string Metric::figure() const {
  return states_direction(name) ? name.substr(name.find(':') + 1) : name;
}

std::string on_validation(std::string_view name) {
  return name.starts_with("test_") ? std::string("validation").append(name.substr(name.find('_')))
                                   : std::string(name);
}

std::string metric_title(std::string_view name) {
  return std::string(look_up(name).title);
}

std::optional<double> Metric::score(const Figures& figures) const {
  const auto found = figures.find(figure());
  if (found == figures.end() || !std::isfinite(found->second)) return std::nullopt;
  return found->second;
}

std::optional<Metric::Merit> Metric::merit(const Figures& figures) const {
  const std::optional<double> first = score(figures);
  if (!first) return std::nullopt;
  const Metric next{tie_break};
  const std::optional<double> second = next.score(figures);
  return Merit{oriented(*first),
               second ? next.oriented(*second) : -std::numeric_limits<double>::infinity()};
}

double Metric::oriented(double score) const {
  return look_up(name).less_is_better ? -score : score;
}

}  // namespace drover
