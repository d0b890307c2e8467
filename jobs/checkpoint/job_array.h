// Every task of a Slurm job array runs the same command line, but needs a folder of its own.
#pragma once

#include <filesystem>
#include <string>

namespace drover {

/// Inside a Slurm job, replaces %a, %A and %j as sbatch does in the name of its output: with the
/// array index, the array's job id and the job id. A width pads with zeros, as in %3a.
std::string expand_job_pattern(const std::string& pattern);

/// It names the task that a folder belongs to.
std::filesystem::path array_task_file(const std::filesystem::path& folder);
/// These two do nothing outside an array.
void record_array_task(const std::filesystem::path& folder);
void refuse_other_array_task(const std::filesystem::path& folder);

}  // namespace drover
