#include "drover/workers/data/readers/sort_by_owner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "drover/workers/data/collector.h"

namespace drover {
namespace {

/// The rows of the owners from `first` to `last`, in memory.
Dataset sorted_rows_of(const Dataset& data, std::uint32_t first, std::uint32_t last) {
  Dataset chosen = data.pick({});
  data.for_each_block([&](const Dataset& block) {
    std::vector<std::uint32_t> rows;
    for (std::uint32_t row = 0; row < block.rows(); ++row) {
      if (block.owners[row] >= first && block.owners[row] <= last) rows.push_back(row);
    }
    chosen.append(block.pick(rows));
  });
  return sort_by_owner(std::move(chosen), "", {});
}

}  // namespace

Dataset sort_by_owner(Dataset data, const std::string& source, const Share& share) {
  if (!data.on_disk()) {
    if (std::ranges::is_sorted(data.owners)) return data;
    std::vector<std::uint32_t> order(data.rows());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::uint32_t row) { return data.owners[row]; });
    return data.pick(order);
  }

  std::map<std::uint32_t, double> bytes_of;
  data.for_each_block([&](const Dataset& block) {
    for (std::size_t row = 0; row < block.rows(); ++row)
      bytes_of[block.owners[row]] += block.memory_of(row);
  });
  Collector sorted(source, share);
  for (auto next = bytes_of.begin(); next != bytes_of.end();) {
    throw_if_stopped(share.stop);
    const std::uint32_t first = next->first;
    std::uint32_t last = first;
    double bytes = next->second;
    while (++next != bytes_of.end() && (bytes += next->second) <= share.budget / 2)
      last = next->first;
    if (first < last) {
      sorted.add(sorted_rows_of(data, first, last));
    } else {  // It alone may be too large for memory.
      sorted.add_those(
          data, [&](const Dataset& block, std::size_t row) { return block.owners[row] == first; });
    }
  }
  return std::move(sorted).finish();
}

}  // namespace drover
