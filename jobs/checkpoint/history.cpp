#include "drover/jobs/checkpoint/history.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "drover/core/files.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/checkpoint.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

/// A note that names no metric has only a score, by the first of these that the run measured.
History::Best complete_note(std::int64_t step, double score, const fs::path& file) {
  StoredMetrics metrics = read_metrics(file);
  const MetricsTable::Contents& eval = metrics["eval"];
  History::Best best{step, {"mean_return"}};
  for (const char* name : {"train_loss", "test_loss", "test_accuracy"}) {
    if (eval.contains(name)) best.metric.name = name;
  }
  for (const std::string& name : metric_names()) {
    if (!eval.contains(name) || eval.at(name).empty()) continue;
    if (eval.at("step").back() == static_cast<double>(step))
      best.figures[name] = eval.at(name).back();
  }
  best.figures[best.metric.name] = best.metric.oriented(score);
  return best;
}

}  // namespace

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
  make_folders(folder());
  auto all = files();  // Listed first, so that none is of a job that takes the folder meanwhile.
  all[step] = folder() / fmt::format("step-{:012}.h5", step);
  replace_with_copy(all[step], checkpoint);
  std::size_t kept = 0;
  for (const auto& [number, path] : all) {
    if (number > step || ++kept > count) fs::remove(path, ignored);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("step-") && name.ends_with(".h5.partial"))
      fs::remove(entry.path(), ignored);  // From a kill.
  }
}

void History::forget_best() const {
  std::error_code ignored;
  fs::remove(best_note(), ignored);
  fs::remove(next_note(), ignored);
}

std::optional<History::Best> History::best() const {
  const std::optional<Best> pending = pending_best();
  return pending ? pending : read_note(best_note());
}

/// That of a job which replaced the file, and ended before it could replace the note.
std::optional<History::Best> History::pending_best() const {
  std::optional<Best> next = read_note(next_note());
  try {
    if (next && next->step == glance_at_checkpoint(best_file()).progress.steps) return next;
  } catch (const DamageError&) {  // NOLINT(bugprone-empty-catch): no note describes it.
  }
  return std::nullopt;
}

std::optional<History::Best> History::read_note(const fs::path& path) const {
  if (!is_there(best_file()) || !is_there(path)) return std::nullopt;
  try {
    const auto note = nlohmann::json::parse(read_file(path).value_or(""));
    if (note.contains("metric"))
      return Best{note.at("step"), {note.at("metric")}, note.at("figures")};
    glance_at_checkpoint(best_file());
    return complete_note(note.at("step"), note.at("score"), best_file());
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  } catch (const DamageError&) {
    return std::nullopt;
  }
}

void History::replace_best(const Best& best, const std::function<void()>& write) const {
  const nlohmann::json note{{"step", best.step},
                            {"score", best.metric.merit(best.figures).value().first},
                            {"metric", best.metric.name},
                            {"figures", best.figures}};
  make_folders(folder());
  if (pending_best()) move_file(next_note(), best_note());
  replace_file(next_note(), note.dump() + '\n');
  write();
  move_file(next_note(), best_note());
}

}  // namespace drover
