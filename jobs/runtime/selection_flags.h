#pragma once

#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

FlagGroupOf<SelectionConfig> selection_flags();
FlagGroupOf<SelectionConfig> oort_flags();

inline FlagOf<SelectionConfig> selection_flag(const char* name, const std::string& help = "") {
  return FlagTable<SelectionConfig>{selection_flags()}.borrow(name, help);
}

}  // namespace drover
