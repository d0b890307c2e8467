#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drover/core/immovable.h"
#include "drover/workers/data/arrays/number_type.h"

namespace drover {

using Extents = std::vector<std::size_t>;

/// An array of numbers in a file, whose first dimension counts its rows. Every problem is an
/// InputError that names it.
class ArrayFile : Immovable {
 public:
  /// How the values lie in the file.
  struct Layout {
    Extents grid;                ///< The array's extents, or its rows and their size.
    Extents chunk;               ///< The least of that grid that is worth reading.
    bool sequential = false;     ///< It is one compressed stream, to be read in order.
    bool fortran_order = false;  ///< Within a row, the first index is the fastest.
  };

  /// What stored values stand for, by netCDF's conventions.
  struct Packing {
    std::vector<double> missing;
    double scale = 1;
    double offset = 0;

    bool operator==(const Packing&) const = default;
  };

  virtual ~ArrayFile() = default;

  const std::string& name() const { return name_; }
  const Extents& extents() const { return extents_; }
  std::size_t rows() const { return extents_.front(); }
  std::size_t row_size() const { return row_size_; }
  const NumberType& type() const { return type_; }
  const Layout& layout() const { return layout_; }
  const Packing& packing() const { return packing_; }
  bool holds_bytes() const { return type_.code == "u1" && packing_ == Packing(); }

  /// A block of the layout's grid, as it is stored, with the last index the fastest.
  virtual void read(const Extents& start, const Extents& extents, std::byte* into) = 0;
  /// Stored values as the numbers that they stand for. A missing one is NaN.
  void decode(const std::byte* stored, std::span<double> numbers) const;

 protected:
  explicit ArrayFile(std::string name) : name_(std::move(name)) {}

  /// Refuses an array that is empty, or whose rows are too large.
  void describe(Extents extents, NumberType type);
  void set_layout(Layout layout) { layout_ = std::move(layout); }
  void set_packing(Packing packing) { packing_ = std::move(packing); }

 private:
  std::string name_;
  Extents extents_;
  std::size_t row_size_ = 0;
  NumberType type_;
  Layout layout_;
  Packing packing_;
};

/// `name` is a path, or "file.npz:array".
std::unique_ptr<ArrayFile> open_npy(const std::string& name);
/// `name` is "file.h5:/dataset". Without `unpack`, its Packing is ignored.
std::unique_ptr<ArrayFile> open_hdf5_array(const std::string& name, bool unpack);

/// The file's part of such a name, or all of any other.
std::string file_of(const std::string& name);
/// The rest, after the colon.
std::string member_of(const std::string& name);
/// The first few of a file's members, for a message.
std::string list_members(std::vector<std::string> members);

}  // namespace drover
