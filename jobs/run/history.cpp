#include "drover/jobs/run/history.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "drover/core/files.h"
#include "drover/core/text.h"

namespace drover {

namespace fs = std::filesystem;

std::map<std::int64_t, fs::path, std::greater<>> History::files() const {
  std::map<std::int64_t, fs::path, std::greater<>> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder(), ignored)) {
    const std::string stem = entry.path().stem().string();
    if (entry.path().extension() != ".h5" || !stem.starts_with("step-")) continue;
    if (const std::optional<std::int64_t> step = parse_integer(stem.substr(5)))
      found[*step] = entry.path();
  }
  return found;
}

void History::keep(const fs::path& checkpoint, std::int64_t step, std::size_t count) const {
  std::error_code ignored;
  fs::create_directory(folder(), ignored);
  replace_with_copy(folder() / fmt::format("step-{:012}.h5", step), checkpoint);
  std::size_t kept = 0;
  for (const auto& [number, path] : files()) {
    if (number > step || ++kept > count) fs::remove(path, ignored);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder(), ignored)) {
    if (entry.path().extension() == ".partial") fs::remove(entry.path(), ignored);  // From a kill.
  }
}

void History::clear() const {
  std::error_code ignored;
  for (const auto& [step, path] : files()) fs::remove(path, ignored);
  forget_best();
  fs::remove(best_file(), ignored);
}

void History::forget_best() const {
  std::error_code ignored;
  fs::remove(best_note(), ignored);
}

std::optional<History::Best> History::best() const {
  nlohmann::json note = nlohmann::json::parse(read_file(best_note()).value_or(""), nullptr, false);
  std::error_code ignored;
  if (!note.is_object() || !note["step"].is_number() || !note["score"].is_number() ||
      !fs::exists(best_file(), ignored))
    return std::nullopt;
  return Best{note["step"], note["score"]};
}

void History::note_best(const Best& best) const {
  replace_file(best_note(),
               nlohmann::json{{"step", best.step}, {"score", best.score}}.dump() + '\n');
}

}  // namespace drover
