#include "drover/workers/dense/replica.h"

#include <utility>

namespace drover {

Replica::Replica(Device& device, std::span<float> window, const Learning& learning,
                 std::unique_ptr<Collective> group)
    : device_(device),
      clip_norm_(learning.clip_norm),
      shard_(device, window.size(), learning),
      gradient_(device, window),
      squared_norm_(device, 1),
      verdict_(device, 1),
      group_(std::move(group)) {}

void Replica::offer(Range bucket) {
  if (group_) group_->start_sum(gradient_, bucket);
}

void Replica::reduce() {
  if (group_) group_->finish();
}

void Replica::apply(std::int64_t samples) {
  device_.add_squared_norm(gradient(), squared_norm_.span());
  device_.for_each(1, JudgeKernel{squared_norm_.span().address(), verdict_.on_device().address(),
                                  clip_norm_, shard_.progress().steps + 1});
  shard_.apply(gradient(), verdict_.on_device(), samples);
}

std::optional<std::int64_t> Replica::rejected_step() {
  verdict_.download();
  const std::int64_t step = verdict_.host().front().rejected_step;
  if (step == 0) return std::nullopt;
  return step;
}

const std::int64_t& Replica::rejected_step(Lane& lane) {
  verdict_.download(lane, verdict_.all());
  return verdict_.host().front().rejected_step;
}

}  // namespace drover
