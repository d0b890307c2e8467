#pragma once

#include <functional>
#include <vector>

#include "drover/core/background.h"
#include "drover/jobs/journal.h"
#include "drover/jobs/ledger.h"
#include "drover/jobs/starting_point.h"
#include "drover/ps/mailbox.h"

namespace drover {

/// Directs a job from rank 0: grants the workers their pushes, and between grants evaluates, saves
/// and decides to stop. Make it on the service thread, and `run` it in a task.
class Coordinator {
 public:
  /// `launched` is when this launch began, on the node's clock.
  Coordinator(Node& node, const Plan& plan, StartingPoint start, Console& console,
              Seconds launched);

  /// Writes the first checkpoint. A failure here is the user's --out, and no training is lost.
  void open_folder();
  /// Returns with the workers dismissed, and the checkpoint, metrics and summary on disk.
  Summary run();
  /// After `run` has thrown: writes the metrics and the summary, and leaves the checkpoint alone.
  Summary record_failure(const Error& error);

 private:
  Status train();
  void advance(Milestone limit);
  bool out_of_time() const;
  bool checkpoint_due();
  wire::Evaluation score(wire::Evaluate::Rows rows);
  Quality evaluate(bool training_rows_too);
  bool meets_target(const Quality& quality) const;
  void load_shards();
  void save();
  void publish_metrics();
  void write_metrics(const std::vector<Table>& tables);
  Summary summarise(Status status) const;

  /// The next message; throws if there is none for too long. `culprit` says who is late with what.
  Message receive(const std::function<std::string()>& culprit);
  /// One Body from each of `ranks`, whose field `index` says from which.
  template <class Body, class Take>
  void collect(const std::vector<int>& ranks, std::int64_t Body::*index, std::string_view what,
               Take take);

  Node& node_;
  Clock& clock_;
  const Plan& plan_;
  const Config& config_;
  Console& console_;
  StartingPoint start_;
  Seconds launched_;
  RunFolder folder_;
  Mailbox mailbox_;
  Ledger ledger_;
  Journal journal_;
  std::vector<std::int64_t> leads_;  // How far ahead each worker is granted, from its speed.

  Seconds last_checkpoint_ = 0;
  Seconds last_metrics_ = 0;
  bool metrics_failed_ = false;  // Belongs to the writer.
  std::int64_t step_saved_;
  std::atomic<std::int64_t> step_on_disk_;
  Background writer_;  // Owns HDF5 while the job runs.
};

}  // namespace drover
