#pragma once

#include <cstdint>
#include <vector>

#include "drover/optim/parameter_group.h"
#include "drover/ps/server/dense_store.h"

namespace drover {

/// A DenseStore that steps as a PyTorch optimizer does. Each tensor has the settings of its group,
/// which come with the pushes. One that no push has a gradient for is left alone, and so each
/// counts its own steps.
class GroupedStore final : public DenseStore {
 public:
  struct Tensor {
    Range range;  ///< In the model.
    std::size_t group;
  };

  /// The options' own rule must keep all the state that any group's does.
  GroupedStore(Node& node, const Options& options, std::vector<Tensor> tensors);

  void combine(std::span<const Term> terms) override;
  void apply(double squared_norm, std::int64_t samples, std::int64_t staleness) override;
  void apply_slice(const wire::Slice& slice, const Payload& gradient) override;
  void count_step(const wire::Push& push) override {
    count(tunings_.at(push.worker), push.samples);
  }
  void obey(const Message& message) override;

 private:
  struct Tuning {
    std::vector<ParameterGroup> groups;
    std::vector<std::uint8_t> used;  // By tensor.
  };

  /// The next step for a range of the shard, whose gradient this is.
  void step(const Tuning& tuning, Range range, std::span<const float> gradient,
            double squared_norm);
  void count(const Tuning& tuning, std::int64_t samples);
  std::span<std::byte> counts() override { return std::as_writable_bytes(std::span(steps_)); }

  Range range_;
  double clip_norm_;
  std::vector<Tensor> tensors_;
  std::vector<std::int64_t> steps_;  // By tensor, of this shard or not.
  std::vector<Tuning> tunings_;      // Each worker's latest.
  Tuning next_;                      // Of the update in the making.
};

}  // namespace drover
