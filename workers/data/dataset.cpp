#include "drover/workers/data/dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/huge_pages.h"
#include "drover/core/random.h"
#include "drover/core/text.h"
#include "drover/workers/data/collector.h"
#include "drover/workers/data/spool.h"

namespace drover {

Dataset Dataset::block(std::size_t number) const {
  Dataset rows = spooled.file->read(number);
  rows.set_width(shape.channels);
  return rows;
}

void Dataset::for_each_block(const std::function<void(const Dataset&)>& visit) const {
  if (!on_disk()) return visit(*this);
  for (std::size_t number = 0; number < spooled.file->blocks(); ++number) visit(block(number));
}

void Dataset::clear() {
  for_each_array(*this, [](auto& array) { array.clear(); });
  if (storage == Storage::sparse) starts = {0};
}

std::size_t Dataset::most_entries(std::size_t count) const {
  std::vector<std::size_t> longest;
  for_each_block([&](const Dataset& part) {
    for (std::size_t row = 0; row < part.rows(); ++row) longest.push_back(part.span_of(row).size());
    if (longest.size() <= count) return;
    std::ranges::nth_element(longest, longest.begin() + static_cast<std::ptrdiff_t>(count),
                             std::greater());
    longest.resize(count);
  });
  return std::reduce(longest.begin(), longest.end());
}

std::uint64_t Dataset::fingerprint() const {
  std::uint64_t total = 0;
  for_each_block([&](const Dataset& part) {
    for (std::size_t row = 0; row < part.rows(); ++row) total += part.fingerprint_of(row);
  });
  return total;
}

std::uint64_t Dataset::fingerprint_of(std::size_t row) const {
  const auto hash = [](auto array) {
    const std::span<const std::byte> data = std::as_bytes(array);
    std::uint64_t sum = 0;
    for (std::size_t i = 0; i < data.size() / 8; ++i) {
      std::uint64_t word = 0;
      std::memcpy(&word, &data[8 * i], 8);
      sum += random_bits(word, i);
    }
    for (std::size_t i = data.size() / 8 * 8; i < data.size(); ++i)
      sum += random_bits(static_cast<std::uint64_t>(data[i]), i);
    return sum;
  };

  const Range range = span_of(row);
  std::uint64_t sum = 0;
  if (storage != Storage::sparse) {
    sum = storage == Storage::bytes ? hash(range.of(std::span(bytes)))
                                    : hash(range.of(std::span(values)));
  } else {
    for (std::size_t i = range.begin; i < range.end; ++i)
      sum += random_bits(std::bit_cast<std::uint32_t>(values[i]), column(i));
  }
  if (weight_of(row) != 1) sum = random_bits(std::bit_cast<std::uint32_t>(weight_of(row)), sum);
  for (const double label : labels_of(row))
    sum = random_bits(std::bit_cast<std::uint64_t>(label), sum);
  return sum;
}

double Dataset::memory() const {
  if (on_disk()) return spooled.file->window_bytes();
  return static_cast<double>(rows() * bytes_per_row() + bytes.size() +
                             std::span(values).size_bytes() + std::span(columns).size_bytes() +
                             std::span(upper_columns).size_bytes() +
                             std::span(starts).size_bytes());
}

double Dataset::memory_of(std::size_t row) const {
  const std::size_t each = storage == Storage::bytes    ? 1
                           : storage == Storage::floats ? sizeof(float)
                                                        : 2 * sizeof(float);
  return static_cast<double>(bytes_per_row() + each * span_of(row).size());
}

void Dataset::add_upper_half(std::uint64_t index) {
  upper_columns.resize(columns.size());
  upper_columns.push_back(static_cast<std::uint32_t>(index >> 32U));
}

Dataset Dataset::pick(std::span<const std::uint32_t> chosen) const {
  Dataset picked{storage, shape, label_shape};
  if (storage == Storage::sparse) picked.starts = {0};
  std::size_t entries = 0;
  for (const std::uint32_t row : chosen) entries += span_of(row).size();
  const auto reserve_like = [&](const auto& from, auto& to) {
    reserve_huge(to, from.empty() ? 0 : entries);
  };
  reserve_like(bytes, picked.bytes);
  reserve_like(values, picked.values);
  reserve_like(columns, picked.columns);
  reserve_like(upper_columns, picked.upper_columns);
  picked.labels.reserve(chosen.size() * label_shape.size());

  for (const std::uint32_t row : chosen) {
    const auto copy = [span = span_of(row)](const auto& from, auto& to) {
      if (!from.empty()) to.insert(to.end(), from.data() + span.begin, from.data() + span.end);
    };
    copy(bytes, picked.bytes);
    copy(values, picked.values);
    copy(columns, picked.columns);
    copy(upper_columns, picked.upper_columns);
    for (const double label : labels_of(row)) picked.labels.push_back(label);
    if (!weights.empty()) picked.weights.push_back(weight_of(row));
    if (!owners.empty()) picked.owners.push_back(owners[row]);
    if (!sides.empty()) picked.sides.push_back(sides[row]);
    if (storage == Storage::sparse) picked.starts.push_back(picked.values.size());
  }
  return picked;
}

void Dataset::append(const Dataset& more) {
  const auto extend = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  for (std::size_t row = 1; row < more.starts.size(); ++row) {
    starts.push_back(values.size() + more.starts[row]);
  }
  if (!more.upper_columns.empty()) upper_columns.resize(columns.size());
  extend(upper_columns, more.upper_columns);
  extend(columns, more.columns);
  if (!upper_columns.empty()) upper_columns.resize(columns.size());
  extend(values, more.values);
  extend(bytes, more.bytes);
  if (!more.weights.empty()) weights.resize(rows_in_memory(), 1);
  extend(weights, more.weights);
  extend(labels, more.labels);
  extend(owners, more.owners);
  extend(sides, more.sides);
  shape.channels = std::max(shape.channels, more.shape.channels);
}

void Dataset::set_width(std::size_t width) {
  if (storage != Storage::sparse) return;
  if (std::exchange(shape.channels, width) <= width || on_disk()) return;
  std::uint64_t kept = 0;
  std::uint64_t entry = 0;
  for (std::size_t row = 0; row < rows(); ++row) {
    for (; entry < starts[row + 1]; ++entry) {
      if (column(entry) >= width) continue;
      columns[kept] = columns[entry];
      values[kept++] = values[entry];
    }
    starts[row + 1] = kept;
  }
  upper_columns = {};
  columns.resize(kept);
  values.resize(kept);
}

void Dataset::fit_width() {
  if (storage != Storage::sparse) return;
  const std::uint64_t widest = std::exchange(shape.channels, 0);
  for (std::size_t entry = 0; entry < columns.size(); ++entry)
    shape.channels = std::max(shape.channels, std::min(column(entry), widest - 1) + 1);
}

void Share::require_room(std::string_view source, std::size_t rows, double bytes) const {
  if (bytes > budget) {
    Spool::require_room(source, bytes);
  } else if (bytes > memory) {
    throw InputError(source, fmt::format("a worker's share needs more than the {} that it can "
                                         "have; spread the job over more hosts",
                                         format_bytes(memory)));
  }
  if (rows > std::numeric_limits<std::uint32_t>::max()) {
    throw InputError(source, "a worker holds at most 4,294,967,295 rows; use more workers");
  }
}

double Share::room() const {
  return collector != nullptr ? collector->room() : memory;
}

void Share::reserve(std::size_t rows, Dataset& data) const {
  const double most = std::clamp(room() / data.memory_of(0) + 1, 0.0, static_cast<double>(rows));
  const auto values =
      static_cast<std::size_t>(kRoomSlack * most * static_cast<double>(data.shape.size()));
  data.storage == Storage::bytes ? reserve_huge(data.bytes, values)
                                 : reserve_huge(data.values, values);
}

void Share::relieve(std::string_view source, Dataset& data) const {
  if (data.memory() <= room()) return grow_within(room(), data);
  if (collector == nullptr) return require_room(source, data.rows(), data.memory());
  collector->add(std::exchange(data, data.pick({})));
}

}  // namespace drover
