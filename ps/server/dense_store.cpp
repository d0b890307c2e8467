#include "drover/ps/server/dense_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/core/collective.h"
#include "drover/core/cpu/cpu_device.h"
#include "drover/ps/server/shard_keeping.h"

namespace drover {
namespace {

static_assert(Sharding::kAlignment % ExactSum::kBlock == 0);

struct LookAhead {
  const float* weights;
  const float* moved;
  float* reply;
  float steps;

  void operator()(std::size_t i) const { reply[i] = weights[i] + steps * moved[i]; }
};

/// Calls body(range) on the device's threads, for ranges that make up [0, count).
template <class Body>
void for_each_block(Device& device, std::size_t count, const Body& body) {
  constexpr std::size_t kBlock = 4096;
  struct Kernel {
    const Body* body;
    std::size_t count;
    void run(std::size_t block, OneLane) const {
      (*body)(Range{block * kBlock, std::min(count, (block + 1) * kBlock)});
    }
  };
  device.for_each_row(ceil_div(count, kBlock), kBlock, Kernel{&body, count});
}

/// Threads that would have too little to do are not started.
int threads_for(const DenseStore::Options& options) {
  const std::size_t worth = options.sharding.range_of(options.shard).size() >> 15U;
  return static_cast<int>(std::clamp<std::size_t>(worth, 1, options.threads));
}

}  // namespace

DenseStore::DenseStore(Node& node, Options options)
    : node_(node),
      options_(std::move(options)),
      device_(make_cpu_device(threads_for(options_))),
      shard_(*device_, options_.sharding.range_of(options_.shard).size(), options_.learning,
             options_.sharding.range_of(options_.shard).begin),
      coasting_(1 / (1 - Optimizer(options_.learning.optimizer).momentum()) - 1) {
  sum_.reserve(shard_.size());  // It costs no pages if every push is applied alone.
}

void DenseStore::combine(std::span<const Term> terms) {
  if (terms.size() == 1 && terms[0].share == 1 && !options_.compression.lossy()) {
    gradient_ = terms[0].gradient.as<float>(shard_.size());
  } else {
    sum_.resize(shard_.size());
    device_->zero(Floats(sum_.data(), sum_.size()));
    for (const Term& term : terms)
      add(term.gradient, term.share, part_of(term.push.worker).of(std::span(sum_)));
    gradient_ = sum_;
  }
  if (options_.reviewed) rounds_.push_back(review(terms));
}

void DenseStore::add(const Payload& gradient, float share, std::span<float> sum) const {
  const Compression& compression = options_.compression;
  if (compression.kind == Compression::Kind::top_k)
    return add_decompressed(compression, gradient.bytes(), share, sum);
  const std::span<const std::byte> wire = gradient.as<std::byte>(compression.bytes_for(sum.size()));
  for_each_block(*device_, sum.size(), [&](Range block) {
    add_decompressed(
        compression,
        wire.subspan(compression.bytes_for(block.begin), compression.bytes_for(block.size())),
        share, block.of(sum));
  });
}

std::span<const float> DenseStore::decompress(const wire::Slice& slice, const Payload& gradient) {
  if (slice.range.begin > slice.range.end || slice.range.end > shard_.size())
    throw Error(fmt::format("a worker pushed a slice outside server {}'s range", options_.shard));
  if (!options_.compression.lossy()) return gradient.as<float>(slice.range.size());
  sum_.resize(slice.range.size());
  device_->zero(Floats(sum_.data(), sum_.size()));
  add(gradient, 1, sum_);
  return sum_;
}

void DenseStore::apply_slice(const wire::Slice& slice, const Payload& gradient) {
  shard_.apply_within(slice.range, {decompress(slice, gradient).data(), slice.range.size()},
                      slice.push.squared_norm, progress().steps - slice.push.version);
}

/// What a worker pushes of this shard.
Range DenseStore::part_of(std::size_t worker) const {
  const Range shard = options_.sharding.range_of(options_.shard);
  const Range part = shard.overlap(part_of_member(
      options_.sharding.size(), static_cast<int>(options_.groups.around(worker).size()),
      options_.groups.member_of(worker)));
  return {part.begin - shard.begin, part.end - shard.begin};
}

ExactSum DenseStore::squares() const {
  ExactSum sum;
  sum.add_squares(gradient_);
  return sum;
}

wire::Reviewed::Round DenseStore::review(std::span<const Term> terms) const {
  RoundSigns signs;
  const float* velocity = shard_.state(0).address();
  for (std::size_t i = 0; i < gradient_.size(); ++i) {
    const float s = sign(gradient_[i]) * sign(velocity[i]);
    signs.moving += s != 0 ? 1 : 0;
    signs.overshoots += s < 0 ? 1 : 0;
  }
  for (const Term& term : terms) {
    if (options_.groups.member_of(term.push.worker) > 0) continue;  // The commit is the group's.
    signs.spread += term.push.squared_norm * term.share * term.share;
  }
  return {signs, squares()};
}

Payload DenseStore::read(const wire::ReturnAddress& address, const Payload& /*request*/,
                         double staleness) {
  const std::size_t count = address.weights.bytes / sizeof(float);
  if (address.offset > shard_.size() || count > shard_.size() - address.offset) {
    throw Error(
        fmt::format("a worker asked for weights outside server {}'s range", options_.shard));
  }
  const bool trains = address.read == wire::Read::to_train;
  const bool compresses = trains && options_.compression.replies != Compression::Kind::none;
  Payload payload = compresses ? Payload() : node_.transport().payload_for(address.weights);
  if (compresses) ahead_.resize(count);
  const std::span<float> reply = compresses ? ahead_ : payload.as<float>();
  const ConstFloats weights = shard_.weights().subspan(address.offset, count);
  const double steps = std::min(options_.learning.lookahead * staleness, coasting_);
  if (trains && steps > 0) {
    device_->for_each(count, LookAhead{weights.address(), shard_.moved().address() + address.offset,
                                       reply.data(), static_cast<float>(steps)});
  } else {
    device_->download(weights, reply);
  }
  if (compresses) return compress(reply);
  return payload;
}

Payload DenseStore::compress(std::span<const float> weights) const {
  const Compression& compression = options_.compression;
  Payload payload = node_.transport().buffer(compression.reply_bytes_for(weights.size()));
  for_each_block(*device_, weights.size(), [&](Range block) {
    if (!round_weights(compression.replies, block.of(weights),
                       payload.bytes().subspan(compression.reply_bytes_for(block.begin))))
      throw Error(
          "a weight is too large for --compress-replies; use bf16 and not fp16, or lower --lr");
  });
  return payload;
}

void DenseStore::obey(const Message& message) {
  const auto memory_of = [this](const wire::Stretch& stretch) {
    const Floats image = shard_.image();
    return stretch.of_counts ? counts()
                             : std::as_writable_bytes(std::span(image.address(), image.size()));
  };
  if (message.is<wire::Assign>()) {
    shard_.load(message.payload.as<float>(shard_.image_size()),
                message.as<wire::Assign>().progress);
    node_.send(message.source, wire::Assigned{options_.shard});
  } else if (message.is<wire::Review>()) {
    node_.send(message.source, wire::Reviewed{options_.shard},
               node_.transport().copy_of(std::span(rounds_)));
    rounds_.clear();
  } else if (fetch_or_put<Channel::server>(node_, message, memory_of)) {
    using Put = wire::Put<Channel::server>;
    if (message.is<Put>()) shard_.set_progress(message.as<Put>().progress);
  } else {
    load_or_save(node_, shard_, options_.shard, message);
  }
}

}  // namespace drover
