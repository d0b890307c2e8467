#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drover/core/immovable.h"

namespace drover {

/// An array of numbers in a file, read one slice of its first dimension at a time. Every problem is
/// an InputError that names it.
class ArrayFile : Immovable {
 public:
  virtual ~ArrayFile() = default;

  const std::string& name() const { return name_; }
  const std::vector<std::size_t>& extents() const { return extents_; }
  std::size_t rows() const { return extents_.front(); }
  std::size_t row_size() const { return row_size_; }
  bool holds_bytes() const { return holds_bytes_; }

  /// Valid until the next call.
  virtual std::span<const double> next_row() = 0;

 protected:
  explicit ArrayFile(std::string name) : name_(std::move(name)) {}

  /// Refuses an array that is empty, or whose rows are too large.
  void describe(std::vector<std::size_t> extents, bool holds_bytes);

 private:
  std::string name_;
  std::vector<std::size_t> extents_;
  std::size_t row_size_ = 0;
  bool holds_bytes_ = false;
};

std::unique_ptr<ArrayFile> open_npy(const std::string& path);
/// `name` is "file.h5:/dataset".
std::unique_ptr<ArrayFile> open_hdf5_array(const std::string& name);

/// The file's part of such a name, or all of any other.
std::string file_of(const std::string& name);

}  // namespace drover
