#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "drover/ps/node.h"
#include "drover/workers/data/source.h"
#include "drover/workers/dense/exchange.h"
#include "drover/workers/feeder.h"
#include "drover/workers/learner.h"
#include "drover/workers/nn/network.h"

namespace drover {

/// Trains a network of which the worker holds every weight.
class DenseLearner final : public Learner {
 public:
  struct Options {
    int worker;
    Problem problem;
    Architecture architecture;
    Itinerary itinerary;
    std::vector<Itinerary> group;  ///< Every member's, this one's included.
    std::uint64_t seed;
  };

  /// It takes the exchange only once nothing can fail, so that the service thread, which made that,
  /// is always the one to destroy it.
  DenseLearner(const Node& node, Device& device, Splits data, Options options,
               std::unique_ptr<Exchange>& exchange);

  void begin() override { exchange_->pull(); }
  void prepare(const Stint& stint) override;
  std::int64_t await() override;
  void compute(const Stint& stint) override;
  void push(bool more) override;

  Score take_score() override { return network_.take_score(); }
  std::optional<Error> fault() override;
  wire::Evaluation evaluate(wire::Evaluate::Rows rows) override;

 private:
  Batch batch_at(std::int64_t index, const Stint& stint);
  std::int64_t group_samples(const Stint& stint) const;
  void differentiate(const Stint& stint, const Network::Finished& finished);
  Score score(Feeder& feeder, bool one_batch);

  const Node& node_;
  Device& device_;
  Options options_;
  Network network_;
  Feeder train_;
  std::optional<Feeder> test_;
  std::vector<Range> buckets_;
  Batch batch_;
  Stint computed_{.batches = 0};
  std::unique_ptr<Exchange> exchange_;  // Last, so that its collective ends first.
};

}  // namespace drover
