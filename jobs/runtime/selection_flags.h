#pragma once

#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/flags.h"

namespace drover {

FlagGroupOf<SelectionConfig> selection_flags();
FlagGroupOf<SelectionConfig> oort_flags();

inline FlagOf<SelectionConfig> selection_flag(const char* name, std::string help = "") {
  return FlagTable<SelectionConfig>{selection_flags()}.borrow(name, std::move(help));
}

}  // namespace drover
