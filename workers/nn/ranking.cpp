#include "drover/workers/nn/ranking.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace drover {
namespace {

std::int64_t level_of(float logit) {
  const std::int64_t level = std::bit_cast<std::uint32_t>(std::abs(logit)) >> 11U;
  return logit < 0 ? -level : level;
}

}  // namespace

void Ranking::add(Device& device, ConstFloats outputs, std::span<const float> targets) {
  logits_.resize(outputs.size());
  device.download(outputs, std::span(logits_));
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const float logit =
        logits_.size() == targets.size() ? logits_[i] : logits_[2 * i + 1] - logits_[2 * i];
    bins_.push_back({level_of(logit), targets[i] > 0 ? 0 : 1, targets[i] > 0 ? 1 : 0});
  }
  merge_if_large();
}

void Ranking::add(std::span<const Bin> bins) {
  bins_.insert(bins_.end(), bins.begin(), bins.end());
  merge_if_large();
}

void Ranking::merge_if_large() {
  if (bins_.size() > 2 * merged_ + (1U << 16U)) bins();
}

std::span<const Ranking::Bin> Ranking::bins() {
  std::ranges::sort(bins_, {}, &Bin::level);
  merged_ = 0;
  for (const Bin bin : bins_) {
    if (merged_ == 0 || bins_[merged_ - 1].level != bin.level) bins_[merged_++] = {bin.level};
    bins_[merged_ - 1].negatives += bin.negatives;
    bins_[merged_ - 1].positives += bin.positives;
  }
  bins_.resize(merged_);
  return bins_;
}

std::optional<double> Ranking::auc() {
  double negatives = 0;
  double positives = 0;
  double in_order = 0;  // Pairs, of which a tie is a half.
  for (const Bin& bin : bins()) {
    in_order +=
        static_cast<double>(bin.positives) * (negatives + static_cast<double>(bin.negatives) / 2);
    negatives += static_cast<double>(bin.negatives);
    positives += static_cast<double>(bin.positives);
  }
  if (negatives == 0 || positives == 0) return std::nullopt;
  return in_order / (negatives * positives);
}

}  // namespace drover
