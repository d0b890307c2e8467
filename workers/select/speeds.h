#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/workers/data/readers/csv.h"

namespace drover {

/// How fast a logical client is supposed to be.
struct ClientSpeed {
  double ms_per_sample = 1;
  double bandwidth = 1;  ///< Bytes a second.

  Seconds time_for(double samples, double bytes) const {
    return samples * ms_per_sample / 1000 + bytes / bandwidth;
  }

  /// From the columns `ms_per_sample` and `bandwidth`.
  static ClientSpeed read(const CsvTable& table, std::size_t row);
};

/// From a CSV file, or if `path` is empty from log-normal draws. Clients are the rows in
/// order, which is that of the column `client` if it holds numbers.
std::vector<ClientSpeed> client_speeds(const std::string& path, std::size_t clients,
                                       std::uint64_t seed);

}  // namespace drover
