#include "drover/jobs/run/run_folder.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "drover/core/files.h"
#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

/// Whether there is anything of that name, be it a broken link.
bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace

bool RunFolder::has_checkpoint() const {
  return is_there(checkpoint());
}

void RunFolder::refuse(const std::string& reason) const {
  throw InputError(fmt::format("cannot write to --out {}: {}; choose another folder",
                               printable(path_.string()), reason));
}

void RunFolder::check(bool may_hold_run) const {
  fs::path nearest = fs::absolute(path_);
  while (!is_there(nearest) && nearest.has_relative_path()) nearest = nearest.parent_path();
  std::error_code ignored;
  if (!fs::is_directory(nearest, ignored)) refuse(printable(nearest.string()) + " is not a folder");
  if (access(nearest.c_str(), W_OK | X_OK) != 0) refuse(system_message(errno));
  if (!may_hold_run && (has_checkpoint() || is_there(metrics()) || is_there(summary()))) {
    throw InputError(
        fmt::format("--out {} already holds a run; add --resume to continue it or "
                    "--overwrite to replace it, or choose another folder",
                    printable(path_.string())));
  }
}

void RunFolder::open() const {
  std::error_code failure;
  fs::create_directories(path_, failure);
  if (!failure) fs::remove(summary(), failure);
  if (failure) refuse(failure.message());
}

void RunFolder::write_metrics(const std::vector<Table>& tables) const {
  hdf5::write_file(metrics(), [&](const hdf5::Object& file) {
    file.set("format_version", Manifest::kFormatVersion);
    for (const Table& table : tables) table.write(file);
  });
}

void RunFolder::write_summary(const Summary& ending) const {
  replace_file(summary(), ending.json() + '\n');
}

fs::path checkpoint_at(const fs::path& path) {
  std::error_code failure;
  fs::path file = fs::is_directory(path, failure) ? RunFolder(path).checkpoint() : path;
  if (fs::exists(file, failure)) return file;
  throw InputError(file.string(), "there is no such checkpoint; check the path, on every host");
}

Settings stored_settings(const fs::path& folder) {
  const RunFolder run(folder);
  return run.has_checkpoint() ? read_manifest(run.checkpoint()).settings : Settings();
}

}  // namespace drover
