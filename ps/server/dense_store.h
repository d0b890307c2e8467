#pragma once

#include <memory>
#include <vector>

#include "drover/optim/compression.h"
#include "drover/ps/net/groups.h"
#include "drover/ps/net/node.h"
#include "drover/ps/net/sharding.h"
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
  };

  DenseStore(Node& node, Options options);

  Progress progress() const override { return shard_.progress(); }
  void combine(std::span<const Term> terms) override;
  ExactSum squares() const override;
  void apply(double squared_norm, std::int64_t samples, std::int64_t staleness) override {
    shard_.apply({gradient_.data(), gradient_.size()}, squared_norm, samples, staleness);
  }
  Payload read(const wire::ReturnAddress& address, const Payload& request,
               double staleness) override;
  void obey(const Message& message) override;

 protected:
  Shard& shard() { return shard_; }
  /// What `combine` made.
  std::span<const float> gradient() const { return gradient_; }
  /// For wire::Stretch::of_counts.
  virtual std::span<std::byte> counts() { return {}; }

 private:
  Range part_of(std::size_t worker) const;
  wire::Reviewed::Round review(std::span<const Term> terms) const;

  Node& node_;
  Options options_;
  std::unique_ptr<Device> device_;
  Shard shard_;
  double coasting_;  // How many times its last step the momentum alone would go on.
  std::vector<float> sum_;
  std::span<const float> gradient_;  // The sum, or a lone push where it lies.
  std::vector<wire::Reviewed::Round> rounds_;
};

}  // namespace drover
