#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "drover/ps/client/table_client.h"
#include "drover/workers/data/readers/source.h"
#include "drover/workers/data/sampler.h"
#include "drover/workers/sparse/key_batch.h"
#include "drover/workers/sparse/table_network.h"
#include "drover/workers/trainer.h"

namespace drover {

/// Trains a model that lives in a table. It pulls and pushes only a batch's distinct keys, and asks
/// for the next batch's rows before it computes on this one's.
class TableTrainer final : public Trainer {
 public:
  /// Each batch of an evaluation costs a round trip, so small ones are not worth it.
  static constexpr std::size_t kFewestToEvaluate = 1024;

  struct Options {
    int worker;
    Problem problem;
    TableModel model;
    BatchSchedule batch_schedule;
    std::uint64_t seed;
    bool reads_ahead = true;  ///< Not if it cannot tell when its next turn will be.
  };

  /// The client must outlive it.
  TableTrainer(const Node& node, Device& device, SharedSplits data, Options options,
               TableClient& client);

  void begin() override {}
  void prepare(const WorkItem& work_item) override;
  std::int64_t await() override;
  void compute(const WorkItem& work_item, const std::function<bool()>& go_on) override;
  void push(bool more) override;
  void discard() override {}
  Score take_score() override { return network_.take_score().times(options_.problem.loss_unit()); }
  std::optional<Error> fault() override { return std::nullopt; }
  Traffic take_traffic() override { return client_.take_traffic(); }
  wire::Evaluation evaluate(wire::Evaluate::Rows rows, std::vector<double>& sums) override;

 private:
  struct Fetch {
    std::unique_ptr<KeyBatch> batch;
    std::optional<Ticket> ticket;
  };

  void fetch(std::int64_t index, std::int64_t pushes_first, Fetch& into);
  /// Waits for a fetch, and returns its rows on the device.
  ConstFloats receive(Fetch& fetch);
  Score score(Sampler& sampler, bool one_batch, Assessment* assessment = nullptr);

  const Node& node_;
  Device& device_;
  Options options_;
  TableClient& client_;
  BatchBounds bounds_;
  Sampler train_;
  std::optional<Sampler> test_;
  std::optional<Sampler> validation_;
  TableNetwork network_;
  Fetch current_;
  Fetch next_;  // It stays in flight between grants.
  std::vector<float> host_weights_;
  std::vector<float> host_gradient_;
  Mirror<float> weights_;
  Mirror<float> gradient_;
  ConstFloats rows_;
  std::int64_t samples_ = 0;
  std::optional<Ticket> pushed_;
};

}  // namespace drover
