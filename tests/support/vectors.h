#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace drover::test {

/// A file of reference values, from DROVER_VECTORS if that is set, and else from tests/vectors.
nlohmann::json load_vectors(const std::string& name);

}  // namespace drover::test
