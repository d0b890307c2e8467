#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "drover/ps/net/node.h"
#include "drover/workers/data/augmentation.h"
#include "drover/workers/data/data_loader.h"
#include "drover/workers/data/readers/source.h"
#include "drover/workers/dense/local_descent.h"
#include "drover/workers/exchange.h"
#include "drover/workers/nn/network.h"
#include "drover/workers/trainer.h"

namespace drover {

/// Trains a network of which the worker holds every weight.
class DenseTrainer final : public Trainer {
 public:
  /// Rows that are gone through as one: the worker's, or a logical client's.
  struct OwnedRows {
    int owner;
    BatchSchedule batch_schedule;
    std::size_t first_row = 0;
  };

  struct Options {
    int worker;
    Problem problem;
    Architecture architecture;
    BatchSchedule batch_schedule;
    std::vector<BatchSchedule> group;  ///< Every member's, this one's included.
    std::uint64_t seed;
    /// If set, a push is how far a work item's own steps went, instead of one gradient.
    std::optional<LocalDescent::Options> local;
    Augmentation augmentation;
    std::map<int, OwnedRows> clients;
  };

  /// It takes the exchange only once nothing can fail, so that the service thread, which made that,
  /// is always the one to destroy it.
  DenseTrainer(const Node& node, Device& device, SharedSplits data, Options options,
               std::unique_ptr<Exchange>& exchange);

  /// Ends its use.
  std::unique_ptr<Exchange> give_up_exchange() { return std::move(exchange_); }

  void begin() override { exchange_->pull(); }
  void prepare(const WorkItem& work_item) override;
  Seconds start_early(const WorkItem& work_item) override;
  std::int64_t await() override;
  void compute(const WorkItem& work_item, const std::function<bool()>& go_on) override;
  void push(bool more) override;
  void discard() override { exchange_->discard(); }

  Score take_score() override { return network_.take_score().times(options_.problem.loss_unit()); }
  std::optional<Error> fault() override;
  Traffic take_traffic() override { return exchange_->take_traffic(); }
  std::vector<float> own_array(std::size_t array) override;
  void load_own_array(std::size_t array, const Payload& values) override;
  std::size_t measure_buffers(std::size_t rows, std::vector<float>& mean) override;
  void load_buffers(const Payload& values) override;
  wire::Evaluation evaluate(wire::Evaluate::Rows rows, std::vector<double>& sums) override;

 private:
  Floats local_state(std::size_t array) const;
  OwnedRows rows_of(const WorkItem& work_item) const;
  Batch batch_at(std::int64_t index, const WorkItem& work_item);
  std::int64_t group_samples(const WorkItem& work_item) const;
  void differentiate(const WorkItem& work_item, const Network::Finished& finished,
                     const std::function<bool()>& go_on);
  void descend(const WorkItem& work_item, const std::function<bool()>& go_on);
  std::uint64_t key_of(Purpose purpose, std::int64_t index, const WorkItem& work_item) const;
  Score score(DataLoader& loader, bool one_batch, Assessment* assessment = nullptr);

  const Node& node_;
  Device& device_;
  Options options_;
  Network network_;
  DataLoader train_;
  Augmenter augmenter_;
  std::optional<DataLoader> test_;
  std::optional<DataLoader> validation_;
  std::optional<LocalDescent> local_;
  Buckets buckets_;
  Batch batch_;
  bool started_ = false;  // The batch has had its forward pass.
  WorkItem computed_{.batches = 0};
  std::unique_ptr<Exchange> exchange_;  // Last, so that its collective ends first.
};

}  // namespace drover
