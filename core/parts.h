// An HDF5 file whose virtual datasets lie in other files, its parts. Its attribute `parts` lists
// them, because HDF5 itself does not notice one that is missing.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "drover/core/hdf5.h"
#include "drover/core/range.h"

namespace drover {

inline constexpr const char* kPartsAttribute = "parts";

/// The names are relative to the file's folder.
void list_parts(const hdf5::Object& file, const std::vector<std::string>& names);
/// Of the `file` that was opened at `path`; none if it stands alone.
std::vector<std::filesystem::path> parts_of(const hdf5::Object& file,
                                            const std::filesystem::path& path);

// These throw an Error that names the part.
void require_part(const std::filesystem::path& part);
/// It reads all of it.
void verify_part(const std::filesystem::path& part);

/// Parts whose rows follow one another in a dataset.
class Concatenation {
 public:
  void add(const std::string& file, std::size_t rows) {
    if (rows > 0) files_.emplace_back(file, Range{rows_, rows_ + rows});
    rows_ += rows;
  }
  std::size_t rows() const { return rows_; }

  /// The dataset has the same path in each of them. A `width` of 0 gives it one dimension.
  template <class T>
  void link(const hdf5::Object& file, const std::string& path, std::size_t width) const {
    const auto pair = [&](std::size_t rows, std::size_t columns) {
      return width > 0 ? hdf5::Dimensions{rows, columns} : hdf5::Dimensions{rows};
    };
    std::vector<hdf5::Source> sources;
    sources.reserve(files_.size());
    for (const auto& [name, rows] : files_)
      sources.push_back(
          {name, path, hdf5::Hyperslab::box(pair(rows.begin, 0), pair(rows.size(), width))});
    file.create_virtual<T>(path, pair(rows_, width), sources);
  }

 private:
  std::vector<std::pair<std::string, Range>> files_;
  std::size_t rows_ = 0;
};

/// Eight characters that keep one save's parts apart from any other's, even of another job.
std::string unique_tag();

}  // namespace drover
