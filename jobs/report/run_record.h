#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/history.h"
#include "drover/jobs/checkpoint/restart_log.h"
#include "drover/jobs/checkpoint/task_folder.h"

namespace drover {

/// What the tasks of one function add up to.
struct FunctionTotal {
  std::size_t function = 0;
  double tasks = 0;
  Seconds seconds = 0;
};

/// All that is on disk of a run, which may still be going, but its arrays.
struct RunRecord {
  /// `where` is a run folder, or one checkpoint.
  explicit RunRecord(const std::filesystem::path& where);

  std::string name;
  std::filesystem::path checkpoint;
  Manifest manifest;
  std::optional<TaskRecord>
      tasks;  ///< A run of tasks has this, and of those two only the settings.
  std::optional<std::string> warning;
  StoredMetrics metrics;  ///< A folder's may be later than its checkpoint.
  nlohmann::json summary = nlohmann::json::object();  ///< Empty until a launch has ended.
  std::string state;
  std::vector<Restart> restarts;
  std::optional<History::Best> best;  ///< What a folder's best.h5 holds.

  bool is_policy() const { return !manifest.spaces.empty(); }
  bool is_script() const { return job_of(manifest.settings) == "run"; }
  /// The names that a script has logged, or an environment has told.
  std::vector<std::string> logged() const;
  /// Empty if there is none.
  std::span<const double> column(const std::string& table, const std::string& name_in_table) const;
  /// The last value that is a number.
  std::optional<double> latest(const std::string& table, const std::string& name_in_table) const;

  /// These two are for a run of tasks. The functions that took longest come first.
  std::vector<Figures> task_spans() const;
  std::vector<FunctionTotal> function_totals() const;

  /// What people want to know first, as names and values.
  std::vector<std::pair<std::string, std::string>> facts() const;
  /// What limits it, and what to change; empty if that is not known yet.
  std::string bottleneck() const;

 private:
  void read_state(const RunFolder& folder);
  std::vector<std::pair<std::string, std::string>> facts_of_tasks(const TaskRecord& record) const;
};

/// To four digits, or a whole number with its thousands marked.
std::string format_figure(double value);

}  // namespace drover
