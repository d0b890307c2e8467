#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "drover/jobs/inference/inference_config.h"
#include "drover/workers/select/testing/testing_selector.h"

namespace drover {

/// Everyone who could test a model. A client's id is its position.
struct TesterPool {
  std::vector<std::string> names;
  std::vector<std::string> categories;
  std::vector<ClientProfile> profiles;
};

/// From --profiles, and then --updates.
TesterPool read_tester_pool(const TestingRequest& request);

/// Returns who scores how many samples of each category, and adds the answer to `report`.
std::vector<Assignment> choose_testers(const TesterPool& pool, const TestingRequest& request,
                                       std::uint64_t seed, nlohmann::ordered_json& report);

/// `drover select`, as one line of JSON.
std::string answer_selection(const TestingRequest& request, std::uint64_t seed);

}  // namespace drover
