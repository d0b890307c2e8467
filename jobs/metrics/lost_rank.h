#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace drover {

/// A worker or an actor that was given up.
struct LostRank {
  int worker;
  int rank;
  std::string host;
  std::int64_t step;
};

/// As a JSON array.
std::string describe(const std::vector<LostRank>& lost);
std::vector<LostRank> parse_lost_ranks(const std::string& json);

}  // namespace drover
