#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/error.h"

namespace drover {

/// For a writer to throw when the fault lies in what it was to write, and not in the disk.
class ContentError : public Error {
 public:
  using Error::Error;
};

/// Has `write` make a file beside `path`, syncs it, and renames it into place. Whenever the process
/// dies, `path` is the old file or the new one, whole.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path& aside)>& write);
void replace_file(const std::filesystem::path& path, std::string_view contents);

/// Likewise, with the contents of another file, whose room it shares if the file system allows.
void replace_with_copy(const std::filesystem::path& path, const std::filesystem::path& original);

/// Makes a replacement of `path` fail, if another process is in the middle of one.
void cancel_replacement(const std::filesystem::path& path);

/// Renames a file, or a folder within one file system.
void move_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Makes a folder and its parents. Returns those that were missing, the outermost first.
std::vector<std::filesystem::path> make_folders(const std::filesystem::path& path);

/// Whether there is anything of that name, be it a broken link.
bool is_there(const std::filesystem::path& path);

/// The contents of a small file, or nothing if it cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& path);

}  // namespace drover
