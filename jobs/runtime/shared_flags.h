#pragma once

#include <stop_token>
#include <string>

#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/flags.h"
#include "drover/rl/envs/environments.h"

namespace drover {

// The flags that several commands have. A command's table borrows those that it takes.

const FlagTable<JobConfig>& job_flags();
const FlagTable<TrainingConfig>& training_flags();
const FlagTable<PushConfig>& push_flags();
const FlagTable<DataConfig>& data_flags();
Shape parse_image_size(const Value& size);
const FlagTable<EnvironmentConfig>& environment_flags();

inline FlagOf<JobConfig> job_flag(const char* name, const char* help = "") {
  return job_flags().borrow(name, help);
}

inline FlagOf<TrainingConfig> training_flag(const char* name, const char* help = "") {
  return training_flags().borrow(name, help);
}

inline FlagOf<PushConfig> push_flag(const char* name, const char* help = "") {
  return push_flags().borrow(name, help);
}
inline FlagOf<DataConfig> data_flag(const char* name, const char* help = "") {
  return data_flags().borrow(name, help);
}

inline FlagOf<EnvironmentConfig> environment_flag(const char* name, const char* help = "") {
  return environment_flags().borrow(name, help);
}

/// What the program around a job needs of any command's settings.
inline JobConfig job_config(const Flags& flags, Settings settings) {
  return job_flags().pick(flags.with_defaults(std::move(settings)));
}

/// Of one actor, or of one rank that evaluates. `launch` makes each resumed run play new episodes.
rl::EnvironmentOptions environment_options(const JobConfig& config, const EnvironmentRequest& env,
                                           int actor, std::int64_t launch, std::stop_token stop);

}  // namespace drover
