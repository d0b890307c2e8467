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
  const float scale = clip_factor(squared_norm, clip_norm_);
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    const bool used = next_.used.at(i) != 0;
    steps_[i] += used ? 1 : 0;
    const Range overlap = range_.overlap(tensors_[i].range);
    const Range part{overlap.begin - range_.begin, overlap.end - range_.begin};
    if (part.size() == 0) continue;
    if (!used) {
      shard().leave(part);
      continue;
    }
    const ParameterGroup& group = next_.groups.at(tensors_[i].group);
    shard().apply_to(part, Optimizer(group.options()),
                     {.gradient = {&gradient()[part.begin], part.size()},
                      .gradient_scale = group.maximises ? -scale : scale,
                      .lr = group.lr_at(steps_[i]),
                      .step = steps_[i]});
  }
  shard().set_progress({progress().steps + 1, progress().samples + samples});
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
