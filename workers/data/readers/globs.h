// Data that is named by a glob, or by a folder of parts.
#pragma once

#include <string>
#include <vector>

namespace drover {

bool is_folder(const std::string& path);
/// Of a file, or of the one that holds a named array.
double size_of_file(const std::string& name);

/// Whether it stands for several files: a pattern, or a folder with no IDX files. A file that has
/// such a name is itself.
bool is_glob(const std::string& path);

/// In an order that does not depend on the locale. Each keeps the name of an array that the pattern
/// ends with, as in s*.h5:/x.
std::vector<std::string> expand(const std::string& pattern);

/// What `other` names when its wildcards stand for the same text as `pattern`'s do in `path`. It
/// refuses patterns that cannot be paired so.
std::string counterpart(const std::string& path, const std::string& pattern,
                        const std::string& other);

}  // namespace drover
