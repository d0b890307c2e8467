#include "drover/core/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <sstream>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

/// Returns 0, or the errno of the failure.
int sync_to_disk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  const int failure = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  return failure;
}

fs::path aside_of(fs::path path) {
  return path.concat(".partial");
}

}  // namespace

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  const fs::path aside = aside_of(path);
  unlink(aside.c_str());  // A job that was killed may have left it as a link to a good file.
  try {
    write(aside);
    if (const int failure = sync_to_disk(aside)) throw Error(system_message(failure));
    if (rename(aside.c_str(), path.c_str()) != 0) throw Error(system_message(errno));
  } catch (const ContentError&) {
    unlink(aside.c_str());
    throw;
  } catch (const Error& error) {
    unlink(aside.c_str());
    throw Error(fmt::format("cannot write {}: {}", printable(path.string()), error.what()));
  }
  // Makes the rename itself durable. Some file systems refuse this for a folder, which is harmless.
  sync_to_disk(fs::absolute(path).parent_path());
}

void replace_file(const fs::path& path, std::string_view contents) {
  replace_file(path, [&](const fs::path& aside) {
    std::ofstream file(aside, std::ios::binary);
    file << contents;
    file.close();
    if (!file) throw Error(system_message(errno));
  });
}

void replace_with_copy(const fs::path& path, const fs::path& original) {
  std::error_code failure;
  if (fs::equivalent(path, original, failure)) return;
  replace_file(path, [&](const fs::path& aside) {
    fs::create_hard_link(original, aside, failure);
    if (failure) fs::copy_file(original, aside, failure);
    if (failure) throw Error(failure.message());
  });
}

void cancel_replacement(const fs::path& path) {
  unlink(aside_of(path).c_str());
}

void move_file(const fs::path& from, const fs::path& to) {
  std::error_code failure;
  fs::rename(from, to, failure);
  if (failure == std::errc::cross_device_link) {  // A folder on the way is a link to another disk.
    replace_with_copy(to, from);
    fs::remove(from, failure);
  }
  if (!failure) return;
  throw Error(fmt::format("cannot move {} to {}: {}", printable(from.string()),
                          printable(to.string()), failure.message()));
}

std::vector<fs::path> make_folders(const fs::path& path) {
  if (path.empty() || is_there(path)) return {};
  std::vector<fs::path> made = make_folders(path.parent_path());
  std::error_code failure;
  if (fs::create_directory(path, failure)) made.push_back(path);
  if (!failure) return made;
  for (; !made.empty(); made.pop_back()) rmdir(made.back().c_str());
  throw Error(fmt::format("cannot make {}: {}", printable(path.string()), failure.message()));
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::optional<std::string> read_file(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

}  // namespace drover
