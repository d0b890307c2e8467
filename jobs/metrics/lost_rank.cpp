#include "drover/jobs/metrics/lost_rank.h"

#include <nlohmann/json.hpp>

#include "drover/core/error.h"

namespace drover {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LostRank, worker, rank, host, step)

std::string describe(const std::vector<LostRank>& lost) {
  return nlohmann::json(lost).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<LostRank> parse_lost_ranks(const std::string& json) {
  try {
    return nlohmann::json::parse(json);
  } catch (const nlohmann::json::exception&) {
    throw Error("its list of lost ranks is malformed");
  }
}

}  // namespace drover
