#include "drover/jobs/run/history.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "drover/core/files.h"
#include "drover/core/text.h"
#include "drover/jobs/run/checkpoint.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

/// A note that names no metric has only a score, by the first of these that the run measured.
History::Best complete_note(std::int64_t step, double score, const fs::path& file) {
  StoredMetrics metrics = read_metrics(file);
  const Table::Contents& eval = metrics["eval"];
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
  replace_with_copy(folder() / fmt::format("step-{:012}.h5", step), checkpoint);
  std::size_t kept = 0;
  for (const auto& [number, path] : files()) {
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
}

std::optional<History::Best> History::best() const {
  if (!is_there(best_file())) return std::nullopt;
  try {
    const auto note = nlohmann::json::parse(read_file(best_note()).value_or(""));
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

void History::note_best(const Best& best) const {
  const nlohmann::json note{{"step", best.step},
                            {"score", best.metric.merit(best.figures).value().first},
                            {"metric", best.metric.name},
                            {"figures", best.figures}};
  make_folders(folder());
  replace_file(best_note(), note.dump() + '\n');
}

}  // namespace drover
