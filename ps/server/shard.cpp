#include "drover/ps/server/shard.h"

namespace drover {

Shard::Shard(Device& device, std::size_t size, const Learning& learning, std::size_t offset)
    : device_(device),
      size_(size),
      learning_(learning),
      optimizer_(learning.optimizer),
      state_count_(optimizer_.state_names().size()),
      arrays_(device, (1 + state_count_) * size) {
  if (learning.lookahead > 0) moved_ = {device, size};
  if (learning.trainable.empty()) trainable_ = {{0, size}};
  for (const Range range : learning.trainable) {
    const Range part = Range{offset, offset + size}.overlap(range);
    if (part.size() > 0) trainable_.push_back({part.begin - offset, part.end - offset});
  }
}

void Shard::apply(ConstFloats gradient, double squared_norm, std::int64_t samples,
                  std::int64_t staleness) {
  apply_within({0, size_}, gradient, squared_norm, staleness);
  count_step(samples);
}

void Shard::apply_within(Range range, ConstFloats gradient, double squared_norm,
                         std::int64_t staleness) {
  step(range, {.gradient = gradient,
               .gradient_scale = clip_factor(squared_norm, learning_.clip_norm),
               .staleness = staleness});
}

void Shard::apply(ConstFloats gradient, DeviceSpan<const Verdict> verdict, std::int64_t samples) {
  step({0, size_}, {.gradient = gradient, .verdict = verdict});
  count_step(samples);
}

void Shard::step(Range range, const Update& whole) {
  Update update = whole;
  update.lr = learning_.schedule.after(progress_);
  update.step = progress_.steps + 1;
  for (const Range trainable : trainable_) {
    const Range part = trainable.overlap(range);
    if (part.size() == 0) continue;
    update.gradient = whole.gradient.subspan(part.begin - range.begin, part.size());
    apply_to(part, optimizer_, update);
  }
}

void Shard::apply_to(Range range, const Optimizer& optimizer, Update update) {
  snapshot_.finish();
  update.weights = range.of(array(0));
  if (!moved().empty()) update.moved = range.of(moved_.span());
  for (std::size_t i = 0; i < state_count_; ++i) update.state.at(i) = range.of(array(1 + i));
  optimizer.apply(device_, update);
}

void Shard::leave(Range range) {
  if (!moved().empty()) device_.zero(range.of(moved_.span()));
}

void Shard::load(std::span<const float> image, Progress progress) {
  device_.upload(image, arrays_.span());
  progress_ = progress;
}

void Shard::save(std::span<float> image) const {
  device_.download(arrays_.span(), image);
}

LazyCopy& Shard::take_snapshot() {
  snapshot_.begin({image().address(), image_size()});
  return snapshot_;
}

}  // namespace drover
