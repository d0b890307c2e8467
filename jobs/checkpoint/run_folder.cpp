#include "drover/jobs/checkpoint/run_folder.h"

#include <fmt/format.h>

#include "drover/core/files.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/restart_log.h"
#include "drover/jobs/metrics/event_log.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

void write_tables(const fs::path& path, const std::vector<MetricsTable>& tables) {
  hdf5::write_file(path, [&](const hdf5::Object& file) {
    file.set("format_version", Manifest::kFormatVersion);
    for (const MetricsTable& table : tables) table.write(file);
  });
}

}  // namespace

RunFolder::Paths RunFolder::files() const {
  Paths all{history_.best_file(), metrics(),          damaged(), history_.best_note(),
            history_.next_note(), restart_log(path())};
  for (const fs::path& file : EventLog::files_in(events())) all.push_back(file);
  for (const auto& [step, file] : history_.files()) all.push_back(file);
  for (const fs::path& folder : history_.part_folders()) all.push_back(folder);
  all.push_back(checkpoint());
  return all;
}

void RunFolder::require_unused() const {
  if (is_there(checkpoint()) || !history_.files().empty()) {
    throw InputError(
        fmt::format("--out {} already holds a run; add --resume to continue it or "
                    "--overwrite to replace it, or choose another folder",
                    printable(path().string())));
  }
  require_none_of(files(),
                  "but no checkpoint.h5 to resume; give --overwrite to replace it, or choose "
                  "another folder");
}

std::optional<StoredRun> RunFolder::find_run(
    const std::function<Manifest(const fs::path&)>& read) const {
  std::vector<fs::path> candidates;
  for (const auto& [step, path] : history_.files()) candidates.push_back(path);
  if (candidates.empty() && !is_there(checkpoint())) return std::nullopt;

  try {
    return StoredRun{checkpoint(), read(checkpoint())};
  } catch (const DamageError& damage) {
    for (const fs::path& path : candidates) {
      try {
        const Manifest manifest = read(path);
        return StoredRun{
            path, manifest,
            fmt::format("{} is {}; falling back to the checkpoint of step {}",
                        printable(checkpoint().string()),
                        is_there(checkpoint()) ? "damaged (" + damage.cause() + ")" : "missing",
                        format_count(manifest.progress.steps))};
      } catch (const DamageError&) {  // NOLINT(bugprone-empty-catch): the next may be whole.
      }
    }
    throw InputError(
        fmt::format("{}, or use another --out, for no earlier one is whole", damage.what()));
  }
}

std::optional<StoredMetrics> RunFolder::read_metrics() const {
  try {
    hdf5::verify_file(metrics());
    return read_tables(hdf5::open_file(metrics()));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::string> RunFolder::read_summary() const {
  return read_file(summary());
}

void RunFolder::start_run(const Manifest& manifest, const ModelWriter& model,
                          const std::vector<MetricsTable>& tables, const std::stop_token& stop) {
  if (make(stop)) require_unused();  // Another job may have made it meanwhile.
  start(files(), [&](const fs::path& staging) {
    const RunFolder first(staging);
    drover::write_checkpoint(first.checkpoint(), manifest, model, tables);
    first.history().keep(first.checkpoint(), manifest.progress.steps, 1);
    write_tables(first.metrics(), tables);
  });
}

void RunFolder::resume_run(const fs::path& from, const std::vector<MetricsTable>& tables) {
  resume(files(), [&] { write_metrics(tables); });
  if (from == checkpoint()) return;
  if (is_there(checkpoint())) move_file(checkpoint(), damaged());
  replace_with_copy(checkpoint(), from);
}

void RunFolder::write_checkpoint(const fs::path& file, const Manifest& manifest,
                                 const ModelWriter& model,
                                 const std::vector<MetricsTable>& tables) const {
  const auto checked_model = [&](const hdf5::Object& root) {
    model(root);
    verify();  // That may have taken long.
  };
  verify();
  drover::write_checkpoint(file, manifest, checked_model, tables);
}

void RunFolder::write_metrics(const std::vector<MetricsTable>& tables) const {
  verify();
  write_tables(metrics(), tables);
}

void RunFolder::remove_unused_parts() const {
  const Paths unused = history_.unused_parts(checkpoint());
  if (unused.empty()) return;
  verify();  // After the listing, so that none is of a job that has taken the folder.
  std::error_code ignored;
  for (const fs::path& part : unused) fs::remove(part, ignored);
}

fs::path checkpoint_at(const fs::path& path) {
  std::error_code failure;
  fs::path file = fs::is_directory(path, failure) ? RunFolder(path).checkpoint() : path;
  if (fs::exists(file, failure)) return file;
  throw InputError(file.string(), "there is no such checkpoint; check the path, on every host");
}

}  // namespace drover
