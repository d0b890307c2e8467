#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "drover/jobs/metrics/metrics_table.h"

namespace drover {

/// Metrics for TensorBoard. It follows a file as that grows, so each launch appends to one of its
/// own.
class EventLog {
 public:
  /// `step` is where this launch starts. What an earlier one logged beyond it is withdrawn.
  /// `axis` is the column that counts those steps.
  EventLog(const std::filesystem::path& folder, std::int64_t step, std::string axis = "step");

  /// Logs the rows that are new, of the tables that have one row to a step.
  void append(const std::vector<MetricsTable>& tables);

  /// Those that any launch wrote, and no other program's.
  static std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);

 private:
  std::filesystem::path path_;
  std::string axis_;
  std::string unwritten_;
  double start_;
  std::map<std::string, double> logged_;  // By table, the last step.
};

}  // namespace drover
