#include "drover/jobs/checkpoint/replacement.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "drover/core/files.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLeaving = "old.partial";

/// There are several after launches in a row that each ended before saving.
fs::path kept_folder(const fs::path& folder, int number) {
  return folder / (number == 1 ? "replaced-run" : fmt::format("replaced-run-{}", number));
}

int count_kept(const fs::path& folder) {
  int count = 0;
  while (is_there(kept_folder(folder, count + 1))) ++count;
  return count;
}

/// By name, at any depth.
Replacement::Paths files_under(const fs::path& folder) {
  Replacement::Paths files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_directory()) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

void remove_quietly(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

}  // namespace

Replacement::Replacement(fs::path folder) : folder_(std::move(folder)) {
  remove_quietly(staging());  // From a kill.
  make_folders(staging());
}

Replacement::~Replacement() {
  remove_quietly(staging());
}

void Replacement::commit(const Paths& outgoing) {
  const fs::path leaving = folder_ / kLeaving;
  for (const fs::path& path : outgoing) {
    if (is_there(path)) set_aside(path, leaving / path.lexically_relative(folder_));
  }
  // Until this rename `recover` goes back, and after it the old files are a folder of their own.
  if (is_there(leaving)) set_aside(leaving, kept_folder(folder_, count_kept(folder_) + 1));
  for (const fs::path& path : files_under(staging())) {
    const fs::path home = folder_ / path.lexically_relative(staging());
    make_folder(home.parent_path());
    move_file(path, home);
    undo_.emplace_back([=] { remove_quietly(home); });
  }
  remove_quietly(staging());
}

void Replacement::set_aside(const fs::path& from, const fs::path& to) {
  make_folder(to.parent_path());
  move_file(from, to);
  undo_.emplace_back([=] { move_file(to, from); });
}

void Replacement::make_folder(const fs::path& path) {
  for (const fs::path& made : make_folders(path)) undo_.emplace_back([=] { rmdir(made.c_str()); });
}

void Replacement::undo() {
  for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
}

void Replacement::recover(const fs::path& folder) {
  const fs::path leaving = folder / kLeaving;
  if (!is_there(leaving)) return;
  for (const fs::path& path : files_under(leaving)) {
    const fs::path home = folder / path.lexically_relative(leaving);
    make_folders(home.parent_path());
    move_file(path, home);
  }
  fs::remove_all(leaving);
}

std::optional<fs::path> Replacement::kept_in(const fs::path& folder) {
  const int count = count_kept(folder);
  return count > 0 ? std::optional(kept_folder(folder, count)) : std::nullopt;
}

void Replacement::discard(const fs::path& folder) {
  for (int number = count_kept(folder); number > 0; --number)
    remove_quietly(kept_folder(folder, number));
}

}  // namespace drover
