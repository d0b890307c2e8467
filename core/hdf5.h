#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace drover {
class WriteBehind;
}

/// Thin RAII over HDF5's C library. Any thread may call it, but the calls take turns.
/// Element types are float, double and 64-bit integers; attributes can be std::string too, and a
/// dataset can be written from C strings.
namespace drover::hdf5 {

using Dimensions = std::vector<std::size_t>;

class Handle;

/// How a dataset is stored.
struct Storage {
  /// What `read_block` gives, by NumPy's name for it, such as "<f4". Empty unless it holds numbers.
  std::string type;
  Dimensions chunk;            ///< Empty if it has none.
  std::string missing_filter;  ///< One that it needs, and this library lacks.
  bool written = true;         ///< Whether any of it was.
  bool is_virtual = false;
};

/// Along each dimension, `count` blocks of `block` values, which begin `stride` apart.
struct Hyperslab {
  Dimensions start, stride, count, block;

  static Hyperslab box(const Dimensions& start, const Dimensions& extents) {
    const Dimensions ones(start.size(), 1);
    return {start, ones, ones, extents};
  }
  /// Of its values, once the gaps are closed.
  Dimensions extents() const;
};

/// A whole dataset of another file, and its place in a virtual one.
struct Source {
  std::string file;  ///< Relative to the folder of the file that names it.
  std::string dataset;
  Hyperslab place;
};

/// A file, a group or a dataset.
class Object {
 public:
  explicit Object(Handle handle, WriteBehind* behind = nullptr);

  bool has(const std::string& name) const;
  std::vector<std::string> members() const;
  Object open(const std::string& name) const;
  Object create_group(const std::string& name) const;
  /// Gives a member a second name.
  void link(const std::string& name, const std::string& alias) const;
  void remove(const std::string& name) const;

  /// Makes a dataset, one-dimensional unless `dimensions` are given.
  template <class T>
  Object write(const std::string& name, std::span<const T> values,
               Dimensions dimensions = {}) const;

  /// Makes a dataset to be filled by `write_rows`.
  template <class T>
  Object create(const std::string& name, const Dimensions& dimensions) const;
  /// Makes one that is read from others. HDF5 takes a missing file for no error, so floats then
  /// read as NaN.
  template <class T>
  Object create_virtual(const std::string& name, const Dimensions& dimensions,
                        std::span<const Source> sources) const;

  bool is_dataset() const;
  /// Of a dataset.
  Dimensions dimensions() const;
  Storage storage() const;
  /// Values as they are stored, with no conversion unless their type is an unusual one.
  void read_block(const Dimensions& start, const Dimensions& extents, std::byte* into) const;
  template <class T>
  std::vector<T> read() const;
  /// Whole slices along its first dimension, from slice `first`.
  template <class T>
  void write_rows(std::size_t first, std::span<const T> values) const;
  template <class T>
  void read_rows(std::size_t first, std::span<T> values) const;

  /// Any stretch of its values, in C order.
  template <class T>
  void write_flat(std::size_t first, std::span<const T> values) const;
  template <class T>
  void read_flat(std::size_t first, std::span<T> values) const;
  void read_hyperslab(const Hyperslab& place, std::span<float> values) const;

  bool has_attribute(const std::string& name) const;
  void remove_attribute(const std::string& name) const;
  template <class T>
  void set(const std::string& name, const T& value) const;
  template <class T>
  T get(const std::string& name) const;
  std::vector<double> get_numbers(const std::string& name) const;

 private:
  std::shared_ptr<const Handle> handle_;
  WriteBehind* behind_;  // Of a file that is being written.
};

/// Writes a file through replace_file, with a checksum. `fill` must keep none of its objects, and
/// write no value twice.
void write_file(const std::filesystem::path& path, const std::function<void(const Object&)>& fill);
/// Likewise, but the file starts as a copy of `original`.
void write_edited(const std::filesystem::path& path, const std::filesystem::path& original,
                  const std::function<void(const Object&)>& edit);

Object open_file(const std::filesystem::path& path);

/// Throws if a file has been damaged since it was written. It reads all of it.
void verify_file(const std::filesystem::path& path);

std::string library_version();

}  // namespace drover::hdf5
