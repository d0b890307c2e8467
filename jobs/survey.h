#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/machine.h"
#include "drover/workers/data/problem.h"

// What ranks tell one another while a job starts.
namespace drover {

/// From each rank to rank 0.
struct Survey {
  Machine machine;
  Profile train;  ///< Only workers have data.
  Profile test;
  double data_memory = 0;
};

/// From rank 0 to all: with the Config, it is all that a rank needs to derive the Plan.
struct Facts {
  Problem problem;
  std::vector<std::size_t> rows;  ///< Of training data, by worker.
  std::size_t test_rows = 0;
  std::vector<int> threads;                 ///< By worker.
  std::vector<std::vector<int>> own_cores;  ///< By worker; see CoreShares.
  std::vector<std::int64_t> clocks;         ///< Each worker's pushes before this launch.
};

std::string encode(const Survey& survey);
std::string encode(const Facts& facts);
Survey decode_survey(std::string_view bytes);
Facts decode_facts(std::string_view bytes);

}  // namespace drover
