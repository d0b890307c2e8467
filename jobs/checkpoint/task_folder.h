#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drover/jobs/checkpoint/run_folder.h"

namespace drover {

/// What gives a meaning to the metrics of a run of tasks.
struct TaskRecord {
  Settings settings;
  std::vector<std::string> hosts;
  std::vector<std::string> functions;
};

/// The files of a run of drover tasks, which has no checkpoint.
class TaskFolder : public RunFolder {
 public:
  using RunFolder::RunFolder;

  /// Nothing if it is no such folder.
  std::optional<TaskRecord> read_record() const;

  /// Claims it, and writes the first files. Unless `may_replace`, it must hold no run.
  void open(const TaskRecord& record, bool may_replace, const std::stop_token& stop);
  void write(const TaskRecord& record, const std::vector<MetricsTable>& tables) const;

  static std::filesystem::path record_in(const std::filesystem::path& folder) {
    return folder / "tasks.json";
  }
};

}  // namespace drover
