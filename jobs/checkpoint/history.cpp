#include "drover/jobs/checkpoint/history.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "drover/core/files.h"
#include "drover/core/parts.h"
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

/// Nothing if it is damaged.
std::optional<std::set<fs::path>> names_of_parts(const fs::path& checkpoint) {
  constexpr std::uintmax_t kMostBytesChecked = 1 << 24;
  try {
    if (std::error_code failure; file_size(checkpoint, failure) <= kMostBytesChecked)
      hdf5::verify_file(checkpoint);
    std::set<fs::path> names;
    for (const fs::path& part : parts_of(hdf5::open_file(checkpoint), checkpoint))
      names.insert(part.filename());
    return names;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool lacks_all(const fs::path& checkpoint, const std::set<fs::path>& parts) {
  const std::optional<std::set<fs::path>> own = names_of_parts(checkpoint);
  return own &&
         std::ranges::none_of(*own, [&](const fs::path& name) { return parts.contains(name); });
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
  const std::set<fs::path> parts = is_there(run_ / kParts)
                                       ? names_of_parts(checkpoint).value_or(std::set<fs::path>())
                                       : std::set<fs::path>();
  bool needs_spare = count > 1 && !parts.empty();
  for (const auto& [number, path] : all) {
    const bool spare = needs_spare && number < step && lacks_all(path, parts);
    needs_spare = needs_spare && !spare;
    if (number > step || (++kept > count && !spare)) fs::remove(path, ignored);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("step-") && name.ends_with(".h5.partial"))
      fs::remove(entry.path(), ignored);  // From a kill.
  }
}

std::string History::begin_parts(std::int64_t step) const {
  make_folders(run_ / kParts);
  make_folders(folder());
  std::error_code failure;
  if (!is_there(folder() / kParts))
    fs::create_directory_symlink(fs::relative(run_, folder()) / kParts, folder() / kParts, failure);
  if (failure)
    throw Error(fmt::format("cannot make the link {}: {}; give --checkpoint-parts off",
                            printable((folder() / kParts).string()), failure.message()));
  return fmt::format("{}/step-{:012}-{}", kParts, step, unique_tag());
}

std::vector<fs::path> History::unused_parts(const fs::path& latest) const {
  std::vector<fs::path> unused;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(run_ / kParts, ignored)) {
    if (entry.path().filename().string().starts_with("step-")) unused.push_back(entry.path());
  }
  if (unused.empty()) return unused;
  std::vector<fs::path> checkpoints{latest};
  if (is_there(best_file())) checkpoints.push_back(best_file());
  for (const auto& [step, path] : files()) checkpoints.push_back(path);
  for (const fs::path& checkpoint : checkpoints) {
    const std::optional<std::set<fs::path>> needed = names_of_parts(checkpoint);
    if (!needed) return {};  // It may only be unreadable for the moment.
    std::erase_if(unused, [&](const fs::path& part) { return needed->contains(part.filename()); });
  }
  return unused;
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
