#include "drover/jobs/cli/allocation.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "drover/core/child.h"
#include "drover/core/machine.h"
#include "drover/core/text.h"

namespace drover {

std::optional<Seconds> time_left_in_allocation() {
  if (!environment("SLURM_JOB_ID")) return std::nullopt;
  std::optional<std::int64_t> end = parse_integer(environment("SLURM_JOB_END_TIME").value_or(""));
  if (!end) {  // Slurm has set that only since 23.02.
    constexpr Seconds kPatience = 20;
    Child squeue({{"sh", "-c",
                   R"(SLURM_TIME_FORMAT=%s squeue -h -j "$SLURM_JOB_ID" -o %32e 2>/dev/null >&3)"},
                  "squeue",
                  kPatience});
    std::array<char, 32> text{};
    squeue.read(text);
    end = parse_integer(trim({text.data(), text.size()}));
  }
  if (!end || *end <= 0) return std::nullopt;
  return std::max<Seconds>(0, static_cast<Seconds>(*end - std::time(nullptr)));
}

}  // namespace drover
