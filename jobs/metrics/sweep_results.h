#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "drover/jobs/metrics/sweep_record.h"

namespace drover {

// What a sweep has found, for people and for scripts.

/// A heading, and then a row for each setting, best first.
std::vector<std::vector<std::string>> ranked_table(const SweepRecord& record);

/// A row for each trial, at full precision, for a spreadsheet.
std::string export_csv(const SweepRecord& record);

/// That table, why trials failed, and how to run the best one again.
std::string describe_sweep(const SweepRecord& record, std::size_t most_rows);

/// One line of JSON.
std::string summarise_sweep(const SweepRecord& record, Status status, Seconds wall_seconds,
                            const std::filesystem::path& folder);

void write_sweep_file(const SweepRecord& record, const std::filesystem::path& path);

}  // namespace drover
