#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace drover {

/// Has `write` make a file beside `path`, syncs it, and renames it into place. Whenever the process
/// dies, `path` is the old file or the new one, whole.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path& aside)>& write);
void replace_file(const std::filesystem::path& path, std::string_view contents);

/// Likewise, with the contents of another file, whose room it shares if the file system allows.
void replace_with_copy(const std::filesystem::path& path, const std::filesystem::path& original);

/// The contents of a small file, or nothing if it cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& path);

}  // namespace drover
