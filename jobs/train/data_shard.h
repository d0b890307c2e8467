#pragma once

#include <memory>
#include <optional>

#include "drover/jobs/resources/rank_info.h"
#include "drover/jobs/train/disk_cache.h"
#include "drover/jobs/train/train_config.h"
#include "drover/workers/data/readers/source.h"

namespace drover {

/// A worker's rows, and what it tells the others of them.
struct DataShard {
  SharedSplits rows;
  RankInfo info;  ///< Only its parts about data.
};

DataShard load_data_shard(const TrainConfig& config, Share share, const DiskCache* cache = nullptr);

/// Decides what is to be learnt from the profiles of all workers' rows, and refuses data that does
/// not suit it.
Problem decide_problem(const TrainConfig& config, const Profiles& data, const Schema& schema,
                       Console& console);

/// Keeps a worker's rows from one job to the next, which need not load them if it wants the same.
class DataShardCache {
 public:
  const DataShard& load(const TrainConfig& config, const Share& share);

 private:
  struct Request {
    Source train;
    Source test;
    Source validation;
    Partition partition;
    std::size_t worker;
    std::size_t workers;
    bool leaves_tuning;
    bool guards_against_noise;

    bool operator==(const Request&) const = default;
  };

  std::optional<Request> request_;
  DataShard shard_;
};

}  // namespace drover
