#include "drover/jobs/launch/watched_folder.h"

#include <algorithm>
#include <utility>

#include "drover/core/files.h"
#include "drover/jobs/checkpoint/run_folder.h"

namespace drover {

namespace {

namespace fs = std::filesystem;

std::vector<fs::path> with_trials(const fs::path& out) {
  std::vector<fs::path> runs{out};
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(out, ignored)) {
    if (entry.path().filename().string().starts_with("trial-")) runs.push_back(entry.path());
  }
  return runs;
}

}  // namespace

WatchedFolder::WatchedFolder(fs::path out, Seconds now)
    : out_(std::move(out)), last_(marks()), last_beat_(now) {}

/// A job writes its metrics, and a sweep its record, just before it begins.
WatchedFolder::Marks WatchedFolder::marks() const {
  const auto time = [&](const char* name) {
    std::error_code ignored;
    return fs::last_write_time(out_ / name, ignored);
  };
  return {std::max(time("metrics.h5"), time("sweep.json")), time("checkpoint.h5"),
          time("summary.json"), read_file(out_ / "lock")};
}

void WatchedFolder::look(Clock& clock) {
  const Marks before = std::exchange(last_, marks());
  const Seconds now = clock.now();  // The disk may have stalled.
  if (last_.lock != before.lock) last_beat_ = now, has_beaten_ = true;
  if (last_.opened != before.opened && !began_) began_ = saved_ = now;
  if (began_ && (last_.checkpoint != before.checkpoint || is_there(out_ / "sweep.json")))
    saved_ = now;
  if (last_.summary != before.summary) summary_ = read_file(out_ / "summary.json");
}

std::int64_t saved_step(const fs::path& out) {
  std::int64_t total = 0;
  for (const fs::path& run : with_trials(out)) {
    if (const auto files = History(run).files(); !files.empty()) total += files.begin()->first;
  }
  return total;
}

std::size_t count_running_trials(const fs::path& out, const std::string& launch_id) {
  return std::ranges::count_if(with_trials(out), [&](const fs::path& run) {
    return run != out && RunFolder(run).holder().value_or("").ends_with(launch_id);
  });
}

void revoke_locks(const fs::path& out, const std::string& launch_id) {
  for (const fs::path& run : with_trials(out)) {
    if (RunFolder(run).holder().value_or("").ends_with(launch_id)) fs::remove(run / "lock");
  }
}

}  // namespace drover
