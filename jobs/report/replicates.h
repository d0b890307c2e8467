#pragma once

#include <span>
#include <string>
#include <vector>

#include "drover/jobs/report/run_record.h"

namespace drover {

/// A curve by environment steps: the mean over some runs, and one standard deviation either side.
struct MeanCurve {
  std::vector<double> steps, mean, low, high;
};

/// Runs of reinforcement learning whose settings differ only in their seeds.
struct Replicates {
  std::vector<const RunRecord*> runs;

  std::string name() const;
  /// Over the steps that all of them have made.
  MeanCurve curve(const std::string& table, const std::string& column) const;
};

/// In the order of their first runs. Supervised runs are left out.
std::vector<Replicates> group_replicates(std::span<const RunRecord> runs);

/// Writes each group's mean return for TensorBoard, into a numbered folder within this one.
void write_events(std::span<const Replicates> groups, const std::filesystem::path& folder);

}  // namespace drover
