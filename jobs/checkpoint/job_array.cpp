#include "drover/jobs/checkpoint/job_array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <vector>

#include "drover/core/error.h"
#include "drover/core/files.h"
#include "drover/core/machine.h"
#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

struct ArrayTask {
  std::string array;
  std::string index;
};

std::optional<ArrayTask> own_task() {
  const std::optional<std::string> array = environment("SLURM_ARRAY_JOB_ID");
  const std::optional<std::string> index = environment("SLURM_ARRAY_TASK_ID");
  return array && index ? std::optional(ArrayTask{*array, *index}) : std::nullopt;
}

std::optional<std::string> value_of(char symbol) {
  if (symbol == 'a') return environment("SLURM_ARRAY_TASK_ID");
  std::optional<std::string> job = environment("SLURM_JOB_ID");
  if (symbol == 'j') return job;
  if (symbol != 'A') return std::nullopt;
  const std::optional<std::string> array = environment("SLURM_ARRAY_JOB_ID");
  return array ? array : job;
}

/// This process's own, but for its --out.
std::string command_line_with(const std::string& out) {
  std::vector<std::string> words;
  std::istringstream given(read_file("/proc/self/cmdline").value_or(""));
  for (std::string word; std::getline(given, word, '\0');) {
    if (word == "--out") {
      std::getline(given, word, '\0');
    } else if (!word.starts_with("--out=")) {
      words.push_back(word);
    }
  }
  words.insert(std::ranges::find(words, "--"), {"--out", out});
  std::ranges::transform(words, words.begin(), shell_word);
  return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace

std::string expand_job_pattern(const std::string& pattern) {
  constexpr std::int64_t kWidest = 10;  // As for sbatch.
  std::string text;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const std::size_t symbol = pattern.find_first_not_of("0123456789", at + 1);
    const std::optional<std::string> value = pattern[at] == '%' && symbol != std::string::npos
                                                 ? value_of(pattern[symbol])
                                                 : std::nullopt;
    if (!value) {
      text += pattern[at];
      continue;
    }
    const std::int64_t width = parse_integer(pattern.substr(at + 1, symbol - at - 1)).value_or(0);
    text += fmt::format("{:0>{}}", *value, std::min(width, kWidest));
    at = symbol;
  }
  return text;
}

fs::path array_task_file(const fs::path& folder) {
  return folder / "array-task";
}

void record_array_task(const fs::path& folder) {
  if (const std::optional<ArrayTask> task = own_task())
    replace_file(array_task_file(folder), fmt::format("{} {}\n", task->array, task->index));
}

void refuse_other_array_task(const fs::path& folder) {
  const std::optional<ArrayTask> task = own_task();
  if (!task) return;
  ArrayTask owner;
  std::istringstream(read_file(array_task_file(folder)).value_or("")) >> owner.array >> owner.index;
  if (owner.array != task->array || owner.index == task->index) return;
  const fs::path plain = folder.has_filename() ? folder : folder.parent_path();
  const bool nameless = plain.filename() == "." || plain.filename() == "..";
  throw InputError(fmt::format(
      "--out {} belongs to task {} of job array {}, and this is task {}; give each task its own "
      "folder with %a, which stands for its index:\n  {}",
      printable(folder.string()), printable(owner.index), printable(owner.array),
      printable(task->index), command_line_with(plain.string() + (nameless ? "/task-%a" : "-%a"))));
}

}  // namespace drover
