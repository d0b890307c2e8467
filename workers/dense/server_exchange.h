#pragma once

#include <memory>
#include <span>

#include "drover/core/collective.h"
#include "drover/ps/client/client.h"
#include "drover/workers/exchange.h"

namespace drover {

/// Pushes to the servers. A group sums first; each member then pushes and pulls only its own part,
/// and the parts are gathered. Make it on the service thread.
class ServerExchange final : public Exchange {
 public:
  static std::size_t window_floats(const Sharding& sharding) { return 2 * sharding.size(); }

  /// `group` is null for a worker that is alone.
  ServerExchange(Node& node, Device& device, std::span<float> window,
                 const Client::Options& options, std::unique_ptr<Collective> group);

  ConstFloats weights() const override { return weights_.on_device(); }
  Floats gradient() const override { return gradient_.on_device(); }

  Progress progress() const override { return client_.progress(); }
  void pull() override;
  void offer(Range bucket) override;
  void push(std::int64_t samples, bool more) override;
  void discard() override;
  void backdate(std::int64_t version) override { client_.backdate(version); }
  bool streams_weights() const override { return !group_; }
  void await_weights(std::size_t end) override;
  std::int64_t await() override;
  void peek() override;
  std::optional<Rejection> rejection() override { return rejection_; }
  Traffic take_traffic() override { return client_.take_traffic(); }
  std::span<float> residual() override { return client_.residual(); }

 private:
  void download(Range range);
  void upload_to(std::size_t end);

  Device& device_;
  Client client_;
  Mirror<float> weights_;
  Mirror<float> gradient_;
  std::unique_ptr<Lane> lane_;
  Ticket ticket_{};
  bool reading_ = false;
  std::size_t uploaded_ = 0;  // Where the weights that are being read have got to on the device.
  std::optional<Rejection> rejection_;
  std::unique_ptr<Collective> group_;  // Last: until NCCL has ended, freeing memory may block.
};

}  // namespace drover
