#include "drover/workers/dense/replica_exchange.h"

#include <utility>

#include "drover/ps/shard_keeping.h"

namespace drover {

ReplicaExchange::ReplicaExchange(Node& node, Device& device, std::span<float> window, int worker,
                                 const Learning& learning, std::unique_ptr<Collective> group)
    : node_(node),
      device_(device),
      worker_(worker),
      clip_norm_(learning.clip_norm),
      shard_(device, window.size(), learning),
      gradient_(device, window),
      squared_norm_(device, 1),
      verdict_(device, 1),
      hosting_(node, Channel::server, *this),
      group_(std::move(group)) {}

void ReplicaExchange::offer(Range bucket) {
  if (group_) group_->start_sum(gradient_, bucket);
}

void ReplicaExchange::push(std::int64_t samples, bool /*more*/) {
  if (samples == 0) return;
  if (group_) group_->finish();
  device_.add_squared_norm(gradient(), squared_norm_.span());
  device_.for_each(1, JudgeKernel{squared_norm_.span().address(), verdict_.span().address(),
                                  clip_norm_, shard_.progress().steps + 1});
  shard_.apply(gradient(), verdict_.span(), samples);
}

std::optional<Exchange::Rejection> ReplicaExchange::rejection() {
  Verdict verdict{};
  device_.download(verdict_.span(), std::span(&verdict, 1));
  if (verdict.rejected_step == 0) return std::nullopt;
  return Rejection{verdict.rejected_step, shard_.progress().steps - verdict.rejected_step};
}

void ReplicaExchange::handle(Message message) {
  load_or_save(node_, shard_, worker_, message);
}

}  // namespace drover
