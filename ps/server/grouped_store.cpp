#include "drover/ps/server/grouped_store.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace drover {

GroupedStore::GroupedStore(Node& node, const Options& options, std::vector<Tensor> tensors)
    : DenseStore(node, options),
      range_(options.sharding.range_of(options.shard)),
      clip_norm_(options.learning.clip_norm),
      tensors_(std::move(tensors)),
      steps_(tensors_.size()),
      tunings_(options.groups.workers()) {}

void GroupedStore::combine(std::span<const Term> terms) {
  DenseStore::combine(terms);
  next_ = tunings_.at(terms.front().push.worker);
  for (const Term& term : terms.subspan(1))
    std::ranges::transform(next_.used, tunings_.at(term.push.worker).used, next_.used.begin(),
                           std::bit_or());
}

void GroupedStore::apply(double squared_norm, std::int64_t samples, std::int64_t /*staleness*/) {
  step(next_, {0, range_.size()}, gradient(), squared_norm);
  count(next_, samples);
}

void GroupedStore::apply_slice(const wire::Slice& slice, const Payload& gradient) {
  step(tunings_.at(slice.push.worker), slice.range, decompress(slice, gradient),
       slice.push.squared_norm);
}

void GroupedStore::step(const Tuning& tuning, Range range, std::span<const float> gradient,
                        double squared_norm) {
  const float scale = clip_factor(squared_norm, clip_norm_);
  const Range in_model{range_.begin + range.begin, range_.begin + range.end};
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    const Range overlap = in_model.overlap(tensors_[i].range);
    if (overlap.size() == 0) continue;
    const Range part{overlap.begin - range_.begin, overlap.end - range_.begin};
    if (tuning.used.at(i) == 0) {
      shard().leave(part);
      continue;
    }
    const ParameterGroup& group = tuning.groups.at(tensors_[i].group);
    shard().apply_to(part, Optimizer(group.options()),
                     {.gradient = {&gradient[part.begin - range.begin], part.size()},
                      .gradient_scale = group.maximises ? -scale : scale,
                      .lr = group.lr_at(steps_[i] + 1),
                      .step = steps_[i] + 1});
  }
}

void GroupedStore::count(const Tuning& tuning, std::int64_t samples) {
  for (std::size_t i = 0; i < tensors_.size(); ++i) steps_[i] += tuning.used.at(i) != 0 ? 1 : 0;
  shard().count_step(samples);
}

void GroupedStore::obey(const Message& message) {
  if (!message.is<wire::Tuning>()) return DenseStore::obey(message);
  const auto [worker, groups] = message.as<wire::Tuning>();
  const std::size_t group_bytes = groups * sizeof(ParameterGroup);
  const std::span<std::uint8_t> bytes =
      message.payload.as<std::uint8_t>(group_bytes + tensors_.size());
  const std::span settings(reinterpret_cast<const ParameterGroup*>(bytes.data()), groups);
  const std::span used = bytes.subspan(group_bytes);
  tunings_.at(worker) = {{settings.begin(), settings.end()}, {used.begin(), used.end()}};
}

}  // namespace drover
