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

}  // namespace

DenseStore::DenseStore(Node& node, Options options)
    : node_(node),
      options_(std::move(options)),
      device_(make_cpu_device(1)),
      shard_(*device_, options_.sharding.range_of(options_.shard).size(), options_.learning,
             options_.sharding.range_of(options_.shard).begin),
      coasting_(1 / (1 - Optimizer(options_.learning.optimizer).momentum()) - 1) {
  sum_.reserve(shard_.size());  // It costs no pages if every push is applied alone.
}

void DenseStore::combine(std::span<const Term> terms) {
  if (terms.size() == 1 && terms[0].share == 1 && !options_.compression.lossy()) {
    gradient_ = terms[0].gradient.as<float>(shard_.size());
  } else {
    sum_.assign(shard_.size(), 0);
    for (const Term& term : terms) {
      add_decompressed(options_.compression, term.gradient.bytes(), term.share,
                       part_of(term.push.worker).of(std::span(sum_)));
    }
    gradient_ = sum_;
  }
  if (options_.reviewed) rounds_.push_back(review(terms));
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
  Payload payload = node_.transport().payload_for(address.weights);
  const std::span<float> reply = payload.as<float>();
  if (address.offset > shard_.size() || reply.size() > shard_.size() - address.offset) {
    throw Error(
        fmt::format("a worker asked for weights outside server {}'s range", options_.shard));
  }
  const ConstFloats weights = shard_.weights().subspan(address.offset, reply.size());
  const double steps = std::min(options_.learning.lookahead * staleness, coasting_);
  if (address.read == wire::Read::to_train && steps > 0) {
    device_->for_each(reply.size(),
                      LookAhead{weights.address(), shard_.moved().address() + address.offset,
                                reply.data(), static_cast<float>(steps)});
  } else {
    device_->download(weights, reply);
  }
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
