#include "drover/workers/sparse/main_effects.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "drover/workers/data/ids.h"
#include "drover/workers/data/scaling.h"

namespace drover {

double share_of_main_effects(const Dataset& data) {
  if (data.label_shape.several()) return 0;
  if (data.on_disk()) return share_of_main_effects(data.block(0));
  constexpr std::size_t kEnoughEntries = 1 << 19;
  const std::size_t stride = 1 + data.values.size() / kEnoughEntries;
  Moments labels;
  std::unordered_map<std::uint64_t, Moments> by_key;
  for (std::size_t row = 0; row < data.rows(); row += stride) {
    labels.add(data.labels[row]);
    const Range entries = data.span_of(row);
    for (std::size_t entry = entries.begin; entry < entries.end; ++entry)
      by_key[data.column(entry)].add(data.labels[row]);
  }
  if (labels.variance() == 0) return 0;

  struct Field {
    double rows = 0, covariance = 0;  // Summed over the rows whose id occurs again.
  };
  std::map<std::size_t, Field> fields;
  for (const auto& [key, same] : by_key) {
    if (same.count < 2 || ids::field_of(key) == 0) continue;
    const double effect = same.mean() - labels.mean();
    Field& field = fields[ids::field_of(key)];
    field.rows += same.count;
    field.covariance += same.count * (effect * effect - same.variance() / (same.count - 1));
  }
  double explained = 0;
  for (const auto& [number, field] : fields) explained += field.covariance / field.rows;
  return std::clamp(explained / labels.variance(), 0.0, 1.0);
}

}  // namespace drover
