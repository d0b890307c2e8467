#include "drover/ps/client/client.h"

#include <fmt/format.h>

#include "drover/core/collective.h"

namespace drover {

Client::Client(Node& node, const Options& options)
    : transport_(node.transport()),
      sharding_(options.sharding),
      part_(part_of_member(sharding_.size(), options.members, options.member)),
      clip_norm_(options.clip_norm),
      requests_(node, options.worker, sharding_.ranks(), options.patience) {
  if (options.compression.lossy()) compressor_.emplace(options.compression, part_.size());
}

Ticket Client::push(std::span<const float> gradient, Commit commit, std::span<float> weights) {
  if (compressor_ && commit.samples > 0) {
    const float scale = clip_factor(commit.squared_norm, clip_norm_);
    compressor_->take(part_.of(gradient), scale);
    commit.squared_norm *= static_cast<double>(scale) * scale;
  }
  return requests_.push(commit, weights.empty() ? wire::Read::nothing : wire::Read::to_train,
                        [&](int shard, wire::ReturnAddress& address) {
                          if (!weights.empty()) direct(address, weights, part_, shard);
                          if (commit.samples == 0) return Payload();
                          if (compressor_) return compress(shard);
                          return transport_.payload_for(slice(gradient, part_, shard));
                        });
}

Payload Client::compress(int shard) {
  const Range overlap = part_.overlap(sharding_.range_of(shard));
  const Range range{overlap.begin - part_.begin, overlap.end - part_.begin};
  Payload payload = transport_.buffer(compressor_->bytes_of(range));
  compressor_->send(range, payload.bytes());
  return payload;
}

Ticket Client::pull(std::span<float> weights) {
  return read(wire::Read::to_train, weights, part_);
}

Ticket Client::peek(std::span<float> weights) {
  return read(wire::Read::as_is, weights, {0, weights.size()});
}

Ticket Client::read(wire::Read read, std::span<float> weights, Range part) {
  return requests_.pull(read, requests_.clock(), [&](int shard, wire::ReturnAddress& address) {
    direct(address, weights, part, shard);
    return Payload();
  });
}

void Client::direct(wire::ReturnAddress& address, std::span<float> weights, Range part,
                    int shard) const {
  const Range range = sharding_.range_of(shard);
  address.weights = slice(weights, part, shard);
  address.offset = range.overlap(part).begin - range.begin;
}

Slot Client::slice(std::span<const float> whole, Range part, int shard) const {
  if (whole.size() != sharding_.size()) {
    throw Error(fmt::format("an array of {} floats was given for a model of {}", whole.size(),
                            sharding_.size()));
  }
  return transport_.slot_of(std::as_bytes(sharding_.range_of(shard).overlap(part).of(whole)));
}

}  // namespace drover
