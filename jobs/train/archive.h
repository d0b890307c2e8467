#pragma once

#include <memory>
#include <vector>

#include "drover/jobs/checkpoint/parallel_checkpoint.h"
#include "drover/jobs/checkpoint/starting_point.h"
#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/runtime/control_rpc.h"
#include "drover/jobs/train/plan.h"

namespace drover {

/// Moves a model between its checkpoint and the ranks that hold it, while no worker trains.
class Archive : Immovable {
 public:
  enum class Occasion : std::uint8_t {
    midway,  ///< Training goes on afterwards, and should wait as little as can be.
    best,    ///< Likewise, but it is kept for long, so it must not build on another checkpoint.
    last,
    servers_only,  ///< Like the last, without what the workers hold.
  };

  struct Snapshot {
    ModelWriter write;
    /// If so, it was too large to copy: it is fetched as it is written, and training must wait.
    bool streams = false;
  };

  virtual ~Archive() = default;

  /// Of a new run, before `load`.
  virtual ModelWriter untrained() = 0;
  /// Hands the starting point to the ranks.
  virtual void load() = 0;
  /// Whether rank 0 can hold a snapshot, so that it need not be written before the next is taken.
  virtual bool can_hold() = 0;
  /// Throws unless every shard is at `progress`.
  virtual Snapshot take(Progress progress, Occasion occasion) = 0;

  /// Of each server, as last loaded or taken; empty for a dense model.
  virtual std::vector<TableSize> table_sizes() const { return {}; }
};

/// `start` must outlive the result. Make it on the service thread.
std::unique_ptr<Archive> make_dense_archive(ControlRpc& rpc, const Plan& plan, StartingPoint& start,
                                            Console& console);
std::unique_ptr<Archive> make_table_archive(ControlRpc& rpc, const Plan& plan,
                                            const StartingPoint& start, Console& console);

}  // namespace drover
