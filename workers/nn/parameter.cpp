#include "drover/workers/nn/parameter.h"

#include <cassert>
#include <functional>
#include <numeric>

namespace drover {
namespace {

template <class Visit>
void walk(std::span<const Parameter::Axis> axes, std::size_t offset, const Visit& visit) {
  for (std::size_t i = 0; i < axes[0].extent; ++i, offset += axes[0].stride) {
    if (axes.size() == 1) {
      visit(offset);
    } else {
      walk(axes.subspan(1), offset, visit);
    }
  }
}

}  // namespace

std::size_t Parameter::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

std::vector<float> Parameter::to_torch(std::span<const float> flat) const {
  std::vector<float> values;
  values.reserve(size());
  walk(axes, offset, [&](std::size_t at) { values.push_back(flat[at]); });
  return values;
}

void Parameter::from_torch(std::span<const float> values, std::span<float> flat) const {
  assert(values.size() == size());
  std::size_t next = 0;
  walk(axes, offset, [&](std::size_t at) { flat[at] = values[next++]; });
}

}  // namespace drover
