#include "drover/jobs/run/run_folder.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "drover/core/files.h"
#include "drover/core/text.h"
#include "drover/jobs/run/event_log.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

/// Whether there is anything of that name, be it a broken link.
bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace

void RunFolder::refuse(const std::string& reason) const {
  throw InputError(fmt::format("cannot write to --out {}: {}; choose another folder",
                               printable(path_.string()), reason));
}

void RunFolder::check(bool may_hold_run, bool for_sweep) const {
  fs::path nearest = fs::absolute(path_);
  while (!is_there(nearest) && nearest.has_relative_path()) nearest = nearest.parent_path();
  std::error_code ignored;
  if (!fs::is_directory(nearest, ignored)) refuse(printable(nearest.string()) + " is not a folder");
  if (access(nearest.c_str(), W_OK | X_OK) != 0) refuse(system_message(errno));
  if (!for_sweep && is_there(path_ / "sweep.json")) refuse("it holds a sweep");
  if (!may_hold_run && (is_there(checkpoint()) || !history_.files().empty() ||
                        is_there(metrics()) || is_there(summary()))) {
    throw InputError(
        fmt::format("--out {} already holds a run; add --resume to continue it or "
                    "--overwrite to replace it, or choose another folder",
                    printable(path_.string())));
  }
}

void RunFolder::claim(const std::stop_token& stop) {
  if (is_there(path_)) lease_.emplace(lock(), stop);
}

std::optional<StoredRun> RunFolder::find_run(Manifest (*read)(const fs::path&)) const {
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

std::optional<std::string> RunFolder::holder() const {
  const std::optional<std::string> text = read_file(lock());
  return text ? std::optional(text->substr(0, text->find('\n'))) : std::nullopt;
}

void RunFolder::open(const fs::path& resumed, const std::stop_token& stop) {
  std::error_code failure;
  fs::create_directories(path_, failure);
  if (failure) refuse(failure.message());
  if (!lease_) {
    claim(stop);
    check(false);  // Another job may have made it meanwhile.
  }
  lease_.value().verify();
  if (fs::remove(summary(), failure); failure) refuse(failure.message());

  if (resumed.empty()) {
    EventLog::clear(events());
    return history_.clear();
  }
  if (resumed == checkpoint()) return;
  fs::rename(checkpoint(), path_ / "checkpoint.h5.damaged", failure);
  replace_with_copy(checkpoint(), resumed);
}

void RunFolder::write_checkpoint(const fs::path& path, const Manifest& manifest,
                                 const ModelWriter& model, const std::vector<Table>& tables) const {
  const auto checked_model = [&](const hdf5::Object& file) {
    model(file);
    lease_.value().verify();  // That may have taken long.
  };
  lease_.value().verify();
  drover::write_checkpoint(path, manifest, checked_model, tables);
}

void RunFolder::write_metrics(const std::vector<Table>& tables) const {
  lease_.value().verify();
  hdf5::write_file(metrics(), [&](const hdf5::Object& file) {
    file.set("format_version", Manifest::kFormatVersion);
    for (const Table& table : tables) table.write(file);
  });
}

void RunFolder::write_summary(const Summary& ending) const {
  lease_.value().verify();
  replace_file(summary(), ending.json() + '\n');
}

fs::path checkpoint_at(const fs::path& path) {
  std::error_code failure;
  fs::path file = fs::is_directory(path, failure) ? RunFolder(path).checkpoint() : path;
  if (fs::exists(file, failure)) return file;
  throw InputError(file.string(), "there is no such checkpoint; check the path, on every host");
}

}  // namespace drover
