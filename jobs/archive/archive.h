#pragma once

#include <memory>

#include "drover/jobs/plan.h"
#include "drover/jobs/run/checkpoint.h"
#include "drover/jobs/run/summary.h"
#include "drover/jobs/starting_point.h"
#include "drover/jobs/switchboard.h"

namespace drover {

/// Moves a model between its checkpoint and the ranks that hold it, while no worker trains.
class Archive : Immovable {
 public:
  virtual ~Archive() = default;

  /// Of a new run, before `load`.
  virtual ModelWriter untrained() = 0;
  /// Hands the starting point to the ranks.
  virtual void load() = 0;
  /// Throws unless every shard is at `progress`.
  virtual ModelWriter take(Progress progress) = 0;
  /// If so, a writer asks the ranks for each piece as it goes, and training must wait for it.
  virtual bool streams() const = 0;
  /// Of each server, as last loaded or taken; empty for a dense model.
  virtual std::vector<TableSize> table_sizes() const { return {}; }
};

/// `start` must outlive the result.
std::unique_ptr<Archive> make_dense_archive(Switchboard& switchboard, const Plan& plan,
                                            StartingPoint& start);
std::unique_ptr<Archive> make_table_archive(Switchboard& switchboard, const Plan& plan,
                                            const StartingPoint& start);

inline void require_progress(std::int64_t shard, Progress found, Progress made) {
  if (found == made) return;
  throw Error(fmt::format("server {} has applied {} updates where {} were made", shard, found.steps,
                          made.steps));
}

}  // namespace drover
