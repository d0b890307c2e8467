#include "drover/jobs/doctor/doctor_flags.h"

#include "drover/jobs/runtime/shared_flags.h"

namespace drover {

const FlagTable<JobConfig>& doctor_flags() {
  static const FlagTable<JobConfig> flags{
      {"Ranks",
       {job_flag("device"), job_flag("workers-per-gpu"), job_flag("math"),
        job_flag("shared-memory"), job_flag("timeout")}}};
  return flags;
}

}  // namespace drover
