#include "drover/workers/pending_updates.h"

#include "drover/optim/local_step.h"

namespace drover {

void PendingUpdates::add(std::int64_t slot, double share) {
  const Floats gradient = exchange_.gradient();
  if (!slots_.contains(slot)) {
    if (spare_.empty()) spare_.emplace_back(device_, gradient.size());
    slots_[slot] = std::move(spare_.back());
    spare_.pop_back();
  }
  device_.for_each(gradient.size(), AddKernel{slots_[slot].span().address(), gradient.address(),
                                              static_cast<float>(share)});
}

void PendingUpdates::push(std::int64_t slot, std::int64_t samples, std::int64_t version) {
  if (samples > 0) {
    const Floats gradient = exchange_.gradient();
    const Floats kept = spare_.emplace_back(std::move(slots_.at(slot))).span();
    slots_.erase(slot);
    device_.zero(gradient);
    device_.for_each(gradient.size(), AddKernel{gradient.address(), kept.address(), 1});
    device_.zero(kept);
    exchange_.offer({0, gradient.size()});
  }
  exchange_.backdate(version);
  exchange_.push(samples, false);
}

}  // namespace drover
