#include "drover/jobs/doctor/doctor_flags.h"

#include "drover/jobs/train/train_flags.h"

namespace drover {

const Flags& doctor_flags() {
  const auto same = [](const char* name) { return train_flags().at(name); };
  static const Flags flags({{"Ranks",
                             {same("device"), same("workers-per-gpu"), same("math"),
                              same("shared-memory"), same("timeout")}}});
  return flags;
}

}  // namespace drover
