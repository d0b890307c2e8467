#pragma once

#include <memory>
#include <vector>

#include "drover/optim/compression.h"
#include "drover/ps/net/groups.h"
#include "drover/ps/net/node.h"
#include "drover/ps/net/sharding.h"
#include "drover/ps/server/consistency.h"
#include "drover/ps/server/shard.h"
#include "drover/ps/server/store.h"

namespace drover {

/// One range of a dense model, in host memory.
class DenseStore : public Store {
 public:
  struct Options {
    int shard;
    Sharding sharding;
    Learning learning;
    Groups groups;
    Compression compression;
    bool reviewed = false;  ///< Keep each round's signs. The rule's first array is its velocity.
    int threads = 1;
  };

  DenseStore(Node& node, Options options);

  Progress progress() const override { return shard_.progress(); }
  void combine(std::span<const Term> terms) override;
  ExactSum squares() const override;
  void apply(double squared_norm, std::int64_t samples, std::int64_t staleness) override {
    shard_.apply({gradient_.data(), gradient_.size()}, squared_norm, samples, staleness);
  }
  void apply_slice(const wire::Slice& slice, const Payload& gradient) override;
  void count_step(const wire::Push& push) override { shard_.count_step(push.samples); }
  Payload read(const wire::ReturnAddress& address, const Payload& request,
               double staleness) override;
  void obey(const Message& message) override;

  Shard& shard() { return shard_; }

 protected:
  /// A slice's gradient, as floats that last until the next call.
  std::span<const float> decompress(const wire::Slice& slice, const Payload& gradient);
  /// What `combine` made.
  std::span<const float> gradient() const { return gradient_; }
  /// For wire::Stretch::of_counts.
  virtual std::span<std::byte> counts() { return {}; }

 private:
  void add(const Payload& gradient, float share, std::span<float> sum) const;
  Payload compress(std::span<const float> weights) const;
  Range part_of(std::size_t worker) const;
  wire::Reviewed::Round review(std::span<const Term> terms) const;

  Node& node_;
  Options options_;
  std::unique_ptr<Device> device_;
  Shard shard_;
  double coasting_;  // How many times its last step the momentum alone would go on.
  std::vector<float> sum_;
  std::vector<float> ahead_;         // Weights that are about to be compressed.
  std::span<const float> gradient_;  // The sum, or a lone push where it lies.
  std::vector<wire::Reviewed::Round> rounds_;
};

/// The floats in a slice of a push, or 0 if pushes must come whole. A round needs every push first,
/// and a rule that buffers pushes needs each one's slices to arrive together.
inline std::size_t slice_length(const Sharding& sharding, const Learning& learning, Sync sync) {
  const bool whole = in_rounds(sync) || traits_of(learning.optimizer.name).buffers_pushes;
  return !whole && sharding.suits_slices() ? Sharding::kSlice : 0;
}

}  // namespace drover
