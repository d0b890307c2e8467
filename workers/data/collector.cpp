#include "drover/workers/data/collector.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/error.h"
#include "drover/workers/data/spool.h"

namespace drover {
namespace {

/// A power of two, so that the order of the rows seldom depends on how much memory was free.
double block_bytes(double budget) {
  constexpr double kLargestWindow = 1 << 30;
  return std::exp2(std::floor(std::log2(std::min(budget / 2, kLargestWindow)))) /
         Spool::kBlocksAtOnce;
}

}  // namespace

void grow_within(double room, Dataset& data, double coming) {
  const double held = data.memory();
  if (held == 0) return;
  const double needed = 1 + std::max(coming / held, 1.0 / 128);
  const double most = kRoomSlack * room / held;
  const double growth = most < 4 * needed ? most : 2 * needed;
  Dataset::for_each_array(data, [&](auto& array) {
    const auto times = [&](double factor) {
      return static_cast<std::size_t>(factor * static_cast<double>(array.size()));
    };
    if (array.capacity() < times(needed)) array.reserve(times(growth));
  });
}

Collector::Collector(std::string source, const Share& share)
    : source_(std::move(source)), share_(share), room_(std::min(share.memory, share.budget)) {}

bool Collector::matches(const Dataset& rows) const {
  return !held_ || (rows.storage == held_->storage && rows.label_shape == held_->label_shape &&
                    (rows.storage == Storage::sparse || rows.shape == held_->shape));
}

void Collector::add(Dataset rows) {
  if (!matches(rows))
    throw InputError(source_, "its files hold rows of different kinds or shapes; narrow the glob");
  // Rows that are bound for the disk go there before an array is made for both.
  if (held_ && held_->memory() + rows.memory() > share_.budget) spill(false);
  if (held_) {
    grow_within(std::min(share_.memory, share_.budget), *held_, rows.memory());
    held_->append(std::exchange(rows, {}));
  } else {
    held_ = std::move(rows);
  }
  if (spool_ || held_->memory() > share_.budget) spill(false);
  share_.require_room(source_, spooled_rows_ + held_->rows(), spool_ ? 0 : held_->memory());
  room_ = spool_ ? block_bytes(share_.budget)
                 : std::min(share_.memory, share_.budget) - held_->memory();
}

void Collector::add_those(const Dataset& rows, const Filter& wanted) {
  rows.for_each_block([&](const Dataset& block) {
    throw_if_stopped(share_.stop);
    std::vector<std::uint32_t> chosen;
    for (std::uint32_t row = 0; row < block.rows(); ++row) {
      if (wanted(block, row)) chosen.push_back(row);
    }
    add(block.pick(chosen));
  });
}

// Blocks end where the rows' own sizes say, not where a reader happened to hand them over.
void Collector::spill(bool all) {
  if (!spool_) spool_ = std::make_shared<Spool>();
  Dataset& held = held_.value();
  const double full = block_bytes(share_.budget);
  std::vector<std::uint32_t> rows;
  double bytes = 0;
  for (std::uint32_t row = 0; row < held.rows(); ++row) {
    rows.push_back(row);
    bytes += held.memory_of(row);
    if (bytes < full && !(all && row + 1 == held.rows())) continue;
    throw_if_stopped(share_.stop);
    spool_->add(held.pick(rows));
    spooled_rows_ += rows.size();
    rows.clear();
    bytes = 0;
  }
  held = held.pick(rows);
}

Dataset Collector::finish() && {
  if (!held_) return {.storage = Storage::sparse, .starts = {0}};
  if (spool_) {
    spill(true);
    held_->spooled = {spool_, spooled_rows_};
  }
  return std::move(*held_);
}

}  // namespace drover
