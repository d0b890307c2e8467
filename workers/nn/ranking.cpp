#include "drover/workers/nn/ranking.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace drover {

void Ranking::add(float logit, bool positive, double weight) {
  const double level = std::bit_cast<std::uint32_t>(std::abs(logit)) >> 11U;
  add({logit < 0 ? -level : level, positive ? 0 : weight, positive ? weight : 0});
}

void Ranking::add(Bin bin) {
  bins_.push_back(bin);
  if (bins_.size() > 2 * merged_ + (1U << 16U)) bins();
}

std::vector<double> Ranking::sums() {
  std::vector<double> flat;
  for (const Bin& bin : bins()) flat.insert(flat.end(), {bin.level, bin.negatives, bin.positives});
  return flat;
}

void Ranking::merge(std::span<const double> sums) {
  for (std::size_t i = 0; i < sums.size(); i += 3) add({sums[i], sums[i + 1], sums[i + 2]});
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
    in_order += bin.positives * (negatives + bin.negatives / 2);
    negatives += bin.negatives;
    positives += bin.positives;
  }
  if (negatives == 0 || positives == 0) return std::nullopt;
  return in_order / (negatives * positives);
}

}  // namespace drover
