#include "drover/workers/data/sampler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "drover/core/random.h"
#include "drover/workers/data/spool.h"

namespace drover {

Sampler::Sampler(std::shared_ptr<const Dataset> data, Problem problem)
    : held_(std::move(data)),
      problem_(std::move(problem)),
      targets_(problem_.targets(data_)),
      shuffle_(data_.rows_in_memory()) {
  if (!data_.on_disk()) return;
  const Spool& spool = *data_.spooled.file;
  block_starts_ = {0};
  for (std::size_t block = 0; block < spool.blocks(); ++block)
    block_starts_.push_back(block_starts_.back() + spool.rows_of(block));
  order_blocks();
}

bool Sampler::arrange(std::optional<std::uint64_t> key, Range among) {
  if (!data_.on_disk()) return shuffle_.arrange(key, among);
  if (key == key_ && among.begin == among_.begin && among.end == among_.end) return false;
  key_ = key;
  among_ = among;
  order_blocks();
  return true;
}

Range Sampler::part_of(std::size_t block) const {
  const std::size_t start = block_starts_[block];
  const Range rows = among_.overlap({start, block_starts_[block + 1]});
  return {rows.begin - start, rows.end - start};
}

void Sampler::order_blocks() {
  const auto first = std::ranges::upper_bound(block_starts_, among_.begin) - 1;
  blocks_.resize(std::ranges::lower_bound(block_starts_, among_.end) - first);
  std::iota(blocks_.begin(), blocks_.end(), first - block_starts_.begin());
  if (key_) Random(*key_).shuffle(std::span(blocks_));
  window_starts_ = {among_.begin};
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    if (i % Spool::kBlocksAtOnce == 0) window_starts_.push_back(window_starts_.back());
    window_starts_.back() += part_of(blocks_[i]).size();
  }
  open_.reset();
}

SampledRows Sampler::sample(Range positions) {
  if (!data_.on_disk()) return {data_, targets_, positions.of(shuffle_.order())};
  if (positions.size() == 0) return {data_, {}, {}};
  const SampledRows first = sample_within_window(positions);
  if (first.rows.size() == positions.size()) return first;

  joined_.data = first.data.pick(first.rows);
  while (joined_.data.rows() < positions.size()) {
    const SampledRows more =
        sample_within_window({positions.begin + joined_.data.rows(), positions.end});
    joined_.data.append(more.data.pick(more.rows));
  }
  complete(joined_);
  return {joined_.data, joined_.targets, joined_.order};
}

SampledRows Sampler::sample_within_window(Range positions) {
  const auto next = std::ranges::upper_bound(window_starts_, positions.begin);
  const std::size_t number = next - window_starts_.begin() - 1;
  if (open_ != number) open_window(number);
  const Range within{positions.begin - next[-1], std::min(positions.end, *next) - next[-1]};
  return {window_.data, window_.targets, within.of(std::span(window_.order))};
}

void Sampler::open_window(std::size_t number) {
  const auto blocks_of = [&](std::size_t window) {
    const Range range{window * Spool::kBlocksAtOnce, (window + 1) * Spool::kBlocksAtOnce};
    return Range{0, blocks_.size()}.overlap(range).of(std::span(blocks_));
  };
  if (window_.data.rows() == 0) window_.data = data_.pick({});
  window_.data.clear();  // It keeps its room for the next rows.
  for (const std::size_t block : blocks_of(number)) {
    Dataset rows = data_.block(block);
    if (const Range part = part_of(block); part.size() < rows.rows()) {
      std::vector<std::uint32_t> kept(part.size());
      std::iota(kept.begin(), kept.end(), part.begin);
      rows = rows.pick(kept);
    }
    window_.data.append(rows);
  }
  for (const std::size_t block : blocks_of(number + 1)) data_.spooled.file->prefetch(block);
  complete(window_);
  if (key_) Random(random_bits(*key_, number)).shuffle(std::span(window_.order));
  open_ = number;
}

void Sampler::complete(Window& window) const {
  window.targets = problem_.targets(window.data);
  window.order.resize(window.data.rows());
  std::iota(window.order.begin(), window.order.end(), 0);
}

}  // namespace drover
