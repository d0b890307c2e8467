#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "drover/ps/net/node.h"
#include "drover/workers/cluster/assigner.h"
#include "drover/workers/data/data_loader.h"
#include "drover/workers/data/peers.h"
#include "drover/workers/data/readers/source.h"
#include "drover/workers/exchange.h"
#include "drover/workers/trainer.h"

namespace drover::kmeans {

/// A worker's part in k-means. Its push is what a CentreStore takes.
class ClusterTrainer final : public Trainer {
 public:
  struct Options {
    int worker;
    Problem problem;
    std::size_t clusters;
    Range counts;  ///< Where the model has those.
    BatchSchedule batch_schedule;
    std::uint64_t seed;
    std::vector<int> servers;
  };

  /// The exchange must outlive it.
  ClusterTrainer(Node& node, Device& device, SharedSplits data, Options options,
                 Exchange& exchange);

  /// With all the other workers. The result is [feature, centre].
  std::vector<float> choose_first_centres(Peers& peers);

  void begin() override { exchange_.pull(); }
  void prepare(const WorkItem& /*work_item*/) override {}
  std::int64_t await() override { return exchange_.await(); }
  void compute(const WorkItem& work_item, const std::function<bool()>& go_on) override;
  void push(bool more) override;
  void discard() override { exchange_.discard(); }

  Score take_score() override { return assigner_.take_score(); }
  std::optional<Error> fault() override { return std::nullopt; }
  Traffic take_traffic() override { return exchange_.take_traffic(); }
  wire::Evaluation evaluate(wire::Evaluate::Rows rows, std::vector<double>& sums) override;

 private:
  Score score(DataLoader& loader, bool one_batch);

  Node& node_;
  Device& device_;
  Options options_;
  Exchange& exchange_;
  std::size_t max_rows_;
  DataLoader train_;
  std::optional<DataLoader> test_, validation_;
  Assigner assigner_;
  std::int64_t samples_ = 0;  // Of the push in the making.
};

}  // namespace drover::kmeans
