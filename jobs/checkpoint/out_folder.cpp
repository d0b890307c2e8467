#include "drover/jobs/checkpoint/out_folder.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "drover/core/files.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/job_array.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

InputError no_room(const Error& error) {
  return InputError(fmt::format("{}; make room, or choose another --out", error.what()));
}

}  // namespace

OutFolder::~OutFolder() {
  replacement_.reset();
  lease_.reset();
  for (; !made_.empty(); made_.pop_back()) rmdir(made_.back().c_str());  // Only if it is empty.
}

void OutFolder::refuse(const std::string& reason) const {
  throw InputError(fmt::format("cannot write to --out {}: {}; choose another folder",
                               printable(path_.string()), reason));
}

void OutFolder::check() const {
  fs::path nearest = fs::absolute(path_);
  while (!is_there(nearest) && nearest.has_relative_path()) nearest = nearest.parent_path();
  std::error_code ignored;
  if (!fs::is_directory(nearest, ignored)) refuse(printable(nearest.string()) + " is not a folder");
  if (access(nearest.c_str(), W_OK | X_OK) != 0) refuse(system_message(errno));
  refuse_other_array_task(path_);
}

void OutFolder::require_none_of(const Paths& files, std::string_view advice) const {
  Paths all = files;
  all.push_back(summary());
  if (const std::optional<fs::path> kept = Replacement::kept_in(path_)) all.push_back(*kept);
  for (const fs::path& file : all) {
    if (!is_there(file)) continue;
    throw InputError(fmt::format("--out {} already holds {}, {}", printable(path_.string()),
                                 printable(file.lexically_relative(path_).string()), advice));
  }
}

void OutFolder::claim(const std::stop_token& stop) {
  if (!is_there(path_)) return;
  try {
    lease_.emplace(lock(), stop);
  } catch (const InputError&) {
    refuse_other_array_task(path_);  // That says more than that the folder is in use.
    throw;
  }
  Replacement::recover(path_);
  refuse_other_array_task(path_);
}

bool OutFolder::make(const std::stop_token& stop) {
  if (lease_) return false;
  try {
    made_ = make_folders(path_);
  } catch (const Error& error) {
    refuse(error.what());
  }
  claim(stop);
  return true;
}

void OutFolder::verify() const {
  if (!lease_) throw Error(printable(path_.string()) + " was removed, and cannot be made again");
  lease_->verify();
}

bool OutFolder::remake() {
  std::error_code ignored;
  if (is_there(lock()) || (is_there(path_) && !fs::is_empty(path_, ignored))) return false;
  lease_.reset();
  make({});
  record_array_task(path_);
  return true;
}

void OutFolder::start(const Paths& earlier, const std::function<void(const fs::path&)>& write) {
  Paths outgoing{summary(), earlier_summary(), array_task_file(path_)};
  outgoing.insert(outgoing.end(), earlier.begin(), earlier.end());
  try {
    verify();
    Replacement& replacement = replacement_.emplace(path_);
    write(replacement.staging());
    record_array_task(replacement.staging());
    verify();  // That may have taken long.
    replacement.commit(outgoing);
  } catch (const InputError& error) {
    undo_start(error);
  } catch (const Error& error) {
    undo_start(no_room(error));
  }
  fence_off(earlier);
}

/// The job before may only be frozen, between its last look at the lease and a rename.
void OutFolder::fence_off(const Paths& files) const {
  cancel_replacement(summary());
  for (const fs::path& file : files) cancel_replacement(file);
}

void OutFolder::undo_start(const Error& cause) {
  try {
    if (replacement_) replacement_->undo();
  } catch (const Error& error) {
    throw Error(fmt::format("{}. The folder could not be put back as it was: {}{}", cause.what(),
                            error.what(), mention_replaced()));
  }
  throw InputError(cause.what());
}

void OutFolder::resume(const Paths& files, const std::function<void()>& write) {
  try {
    verify();
    fence_off(files);  // First, for drover launch notes a restart as soon as it sees the write.
    write();
  } catch (const Error& error) {
    throw no_room(error);
  }
  record_array_task(path_);
  if (is_there(summary())) move_file(summary(), earlier_summary());  // No summary means not ended.
}

void OutFolder::discard_replaced() const {
  if (lease_ && lease_->held()) Replacement::discard(path_);
}

std::string OutFolder::mention_replaced() const {
  const std::optional<fs::path> kept = Replacement::kept_in(path_);
  return kept ? ". What it was to replace is kept in " + printable(kept->string()) : "";
}

void OutFolder::write_summary(const std::string& json) const {
  verify();
  replace_file(summary(), json + '\n');
  std::error_code ignored;
  fs::remove(earlier_summary(), ignored);
}

std::optional<std::string> OutFolder::holder() const {
  const std::optional<std::string> text = read_file(lock());
  return text ? std::optional(text->substr(0, text->find('\n'))) : std::nullopt;
}

}  // namespace drover
