#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/machine.h"
#include "drover/jobs/gpus.h"
#include "drover/workers/data/problem.h"

// What ranks tell one another while a job starts.
namespace drover {

/// From each rank to rank 0.
struct Survey {
  Machine machine;
  GpuSurvey gpus;  ///< Only workers have these.
  Profile train;
  Profile test;
  double data_memory = 0;
  std::map<std::uint32_t, std::size_t> client_rows;
};

/// What each worker computes on, and with whom.
struct Hardware {
  std::vector<int> threads;                 ///< By worker.
  std::vector<std::vector<int>> own_cores;  ///< By worker; see CoreShares.
  std::vector<GpuInfo> gpus;                ///< By worker; see GpuBinding.
  std::vector<Groups::Members> groups;
  std::vector<bool> nccl;  ///< By group.
};

/// From rank 0 to all: with the Config, it is all that a rank needs to derive the Plan.
struct Facts {
  Hardware hardware;
  Problem problem;
  std::vector<std::size_t> rows;  ///< Of training data, by worker.
  std::vector<std::size_t> client_rows;
  std::size_t test_rows = 0;
  double mean_squared_label = 0;
  double mean_squared_row = 0;          ///< Only for a linear regression.
  std::vector<double> table_limits;     ///< Bytes, by shard.
  std::vector<std::int64_t> positions;  ///< Each worker's, or client's, batches before this launch.
};

/// For a Survey, Facts or a list of strings.
template <class T>
std::string encode(const T& value);
template <class T>
T decode(std::string_view bytes);

}  // namespace drover
