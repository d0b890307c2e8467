#include "drover/ps/client/client.h"

#include <fmt/format.h>

#include "drover/core/collective.h"

namespace drover {
namespace {

/// The shards take turns, so that all of them start at once.
std::vector<Requests::Slice> slices_of(Range part, const Sharding& sharding, std::size_t length) {
  std::vector<Requests::Slice> slices;
  for (std::size_t done = 0; done < part.size(); done += length) {
    for (int shard = 0; shard < sharding.shards(); ++shard) {
      const Range whole = sharding.range_of(shard);
      const Range mine = whole.overlap(part);
      if (done >= mine.size()) continue;
      const std::size_t first = mine.begin - whole.begin + done;
      slices.push_back({shard, {first, first + std::min(length, mine.size() - done)}});
    }
  }
  return slices;
}

}  // namespace

Client::Client(Node& node, const Options& options)
    : transport_(node.transport()),
      sharding_(options.sharding),
      part_(part_of_member(sharding_.size(), options.members, options.member)),
      clip_norm_(options.clip_norm),
      requests_(node, options.worker, sharding_.ranks(), options.patience,
                options.compression.replies) {
  if (options.compression.lossy()) compressor_.emplace(options.compression, part_.size());
  if (options.slice > 0) slices_ = slices_of(part_, sharding_, options.slice);
}

Ticket Client::push(std::span<const float> gradient, Commit commit, std::span<float> weights) {
  if (compressor_ && commit.samples > 0) {
    const float scale = clip_factor(commit.squared_norm, clip_norm_);
    compressor_->take(part_.of(gradient), scale);
    commit.squared_norm *= static_cast<double>(scale) * scale;
  }
  const wire::Read read = weights.empty() ? wire::Read::nothing : wire::Read::to_train;
  const auto fill = [&](Range part, int shard, wire::ReturnAddress& address) {
    if (!weights.empty()) direct(address, weights, part, shard);
    if (commit.samples == 0) return Payload();
    return compressor_ ? compress(part, shard)
                       : transport_.payload_for(slot_of(gradient, part, shard));
  };
  if (!slices_ || commit.samples == 0) {
    return requests_.push(commit, read, [&](int shard, wire::ReturnAddress& address) {
      return fill(part_, shard, address);
    });
  }
  return requests_.push(
      commit, read, *slices_, [&](Requests::Slice slice, wire::ReturnAddress& address) {
        const std::size_t first = sharding_.range_of(slice.shard).begin;
        return fill({first + slice.range.begin, first + slice.range.end}, slice.shard, address);
      });
}

void Client::wait_for(Ticket ticket, std::size_t end) {
  for (int shard = 0; shard < sharding_.shards(); ++shard)
    requests_.wait_for(ticket, shard,
                       sharding_.range_of(shard).overlap(part_).overlap({0, end}).size());
}

Payload Client::compress(Range part, int shard) {
  const Range overlap = part.overlap(sharding_.range_of(shard));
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
  address.weights = slot_of(weights, part, shard);
  address.offset = range.overlap(part).begin - range.begin;
}

Slot Client::slot_of(std::span<const float> whole, Range part, int shard) const {
  if (whole.size() != sharding_.size()) {
    throw Error(fmt::format("an array of {} floats was given for a model of {}", whole.size(),
                            sharding_.size()));
  }
  return transport_.slot_of(std::as_bytes(sharding_.range_of(shard).overlap(part).of(whole)));
}

}  // namespace drover
