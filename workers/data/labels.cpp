#include "drover/workers/data/labels.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace drover {
namespace {

bool counts_channels(std::size_t extent, std::size_t other_end) {
  constexpr std::size_t kMostChannels = 8;
  return extent <= kMostChannels && extent < other_end;
}

}  // namespace

std::size_t LabelShape::quantities() const {
  if (extents.size() < 2) return size();
  if (counts_channels(extents.front(), extents.back())) return extents.front();
  return counts_channels(extents.back(), extents.front()) ? extents.back() : 1;
}

std::size_t LabelShape::quantity_of(std::size_t label) const {
  const bool channels_first = several() && counts_channels(extents.front(), extents.back());
  return channels_first ? label / (size() / extents.front()) : label % quantities();
}

std::string LabelShape::text() const {
  return several() ? fmt::format("{} labels", fmt::join(extents, "x")) : "one label";
}

}  // namespace drover
