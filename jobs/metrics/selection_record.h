// How a run records whom it chose: in its metrics, and the selector's state in its checkpoints.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "drover/jobs/metrics/metrics_table.h"
#include "drover/workers/select/selector.h"

namespace drover {

/// How one participant's turn went.
struct Selected {
  std::int64_t round;
  int client;
  int worker;
  double utility;
  Seconds duration;
  bool counted;
  Pace pace;

  /// `when` are the first columns, which `row` is then given.
  static MetricsTable table(std::vector<Column> when, const std::string& time_unit,
                            std::size_t max_rows);
  std::map<std::string, double> row(std::map<std::string, double> when) const;
};

void store_selector_state(const Selector& selector, MetricsTable::Contents& control);
/// Removes it from `control`.
SelectorState take_selector_state(MetricsTable::Contents& control);

}  // namespace drover
