#include "drover/jobs/metrics/selection_record.h"

#include <string_view>
#include <utility>

namespace drover {
namespace {

constexpr std::string_view kSelectorPrefix = "selector_";

}  // namespace

MetricsTable Selected::table(std::vector<Column> when, const std::string& time_unit,
                             std::size_t max_rows) {
  using namespace columns;
  when.insert(when.end(), {{"round", "selections", kInteger, Merge::last},
                           {"client", "participant number", kInteger, Merge::key},
                           {"worker", "worker number", kInteger, Merge::last},
                           {"utility", "rows x loss", kReal, Merge::mean, "merged"},
                           {"duration", time_unit, kReal, Merge::mean, "merged"},
                           {"counted", "turns", kInteger, Merge::sum},
                           {"threshold", "percentile", kReal, Merge::last},
                           {"preferred_duration", time_unit, kReal, Merge::last}});
  return {"selection", std::move(when), max_rows};
}

std::map<std::string, double> Selected::row(std::map<std::string, double> when) const {
  when.insert({{"round", static_cast<double>(round)},
               {"client", client},
               {"worker", worker},
               {"utility", utility},
               {"duration", duration},
               {"counted", counted ? 1 : 0},
               {"threshold", pace.round_threshold},
               {"preferred_duration", pace.preferred_duration}});
  return when;
}

void store_selector_state(const Selector& selector, MetricsTable::Contents& control) {
  for (auto& [name, column] : selector.state())
    control[std::string(kSelectorPrefix) + name] = std::move(column);
}

SelectorState take_selector_state(MetricsTable::Contents& control) {
  SelectorState state;
  for (const auto& [name, column] : control) {
    if (name.starts_with(kSelectorPrefix)) state[name.substr(kSelectorPrefix.size())] = column;
  }
  std::erase_if(control,
                [&](const auto& entry) { return entry.first.starts_with(kSelectorPrefix); });
  return state;
}

}  // namespace drover
