#include "drover/jobs/cli/allocation.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "drover/core/child.h"
#include "drover/core/machine.h"
#include "drover/core/text.h"

namespace drover {

std::optional<Seconds> time_left_in_allocation(Seconds patience) {
  if (!environment("SLURM_JOB_ID")) return std::nullopt;
  std::optional<std::int64_t> end = parse_integer(environment("SLURM_JOB_END_TIME").value_or(""));
  if (!end) {  // Slurm has set that only since 23.02.
    const std::optional<std::string> array = environment("SLURM_ARRAY_JOB_ID");
    const std::string job = array ? *array + '_' + environment("SLURM_ARRAY_TASK_ID").value_or("")
                                  : environment("SLURM_JOB_ID").value_or("");
    constexpr const char* kAsk =
        R"(SLURM_TIME_FORMAT=%s squeue -h -j "$0" -o %32e 2>/dev/null >&3)";
    Child squeue({{"sh", "-c", kAsk, job}, "squeue", patience});
    std::array<char, 32> text{};
    squeue.read(text);
    end = parse_integer(trim({text.data(), text.size()}));
  }
  if (!end || *end <= 0) return std::nullopt;
  return std::max<Seconds>(0, static_cast<Seconds>(*end - std::time(nullptr)));
}

}  // namespace drover
