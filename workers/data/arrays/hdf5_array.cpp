#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/hdf5.h"
#include "drover/core/text.h"
#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/arrays/copy_runs.h"

namespace drover {
namespace {

std::size_t size_of(const Extents& extents) {
  return std::reduce(extents.begin(), extents.end(), std::size_t{1}, std::multiplies());
}

/// Goes on to the next place in a block, with the last index the fastest. False at its end.
bool advance(Extents& place, const Extents& steps, const Extents& extents) {
  for (std::size_t axis = place.size(); axis-- > 0;) {
    place[axis] += steps[axis];
    if (place[axis] < extents[axis]) return true;
    place[axis] = 0;
  }
  return false;
}

class Hdf5Array final : public ArrayFile {
 public:
  Hdf5Array(const std::string& name, hdf5::Object dataset, bool unpack)
      : ArrayFile(name), dataset_(std::move(dataset)) {
    hdf5::Storage storage = dataset_.storage();
    if (storage.type.empty()) {
      throw InputError(
          name, "it holds text or records, not plain numbers; save it as numbers, or as CSV");
    }
    const std::size_t bits = 8 * (storage.type[2] - '0');
    const bool as_unsigned = unpack && storage.type[1] == 'i' && says_unsigned();
    if (as_unsigned) storage.type[1] = 'u';
    describe(dataset_.dimensions(), NumberType::named(storage.type).value());
    require_readable(storage);

    if (storage.chunk.empty()) {
      storage.chunk = extents();
      storage.chunk[0] = 1;
    }
    set_layout({extents(), storage.chunk});
    if (unpack) set_packing(read_packing(as_unsigned ? std::exp2(bits) : 0));
  }

  void read(const Extents& start, const Extents& extents, std::byte* into) override {
    try {
      if (interleaves_chunks(extents)) return read_by_chunks(start, extents, into);
      dataset_.read_block(start, extents, into);
    } catch (const Error& error) {
      throw InputError(name(),
                       fmt::format("it cannot be read ({}); save or fetch it again", error.what()));
    }
  }

 private:
  /// Chunks of many rows and few columns are what h5py chooses. HDF5 is slow to put such chunks
  /// side by side, and quick to give one as it is.
  bool interleaves_chunks(const Extents& extents) const {
    constexpr std::size_t kLongestRun = 16, kFewestRows = 256;
    const Extents& chunk = layout().chunk;
    return extents.size() > 1 && chunk.back() < extents.back() &&
           chunk.back() * type().bytes <= kLongestRun && chunk[0] >= kFewestRows;
  }

  void read_by_chunks(const Extents& start, const Extents& extents, std::byte* into) {
    const Extents& chunk = layout().chunk;
    const std::size_t bytes = type().bytes;
    Extents corner(extents.size()), first = start, part = chunk;
    do {
      for (std::size_t axis = 0; axis < extents.size(); ++axis) {
        first[axis] = start[axis] + corner[axis];
        part[axis] = std::min(chunk[axis], extents[axis] - corner[axis]);
      }
      chunk_.resize(size_of(part) * bytes);
      dataset_.read_block(first, part, chunk_.data());

      // Each run of the chunk's first row, together with those below it.
      Extents place(extents.size()), steps(extents.size(), 1);
      steps.front() = part.front(), steps.back() = part.back();
      const std::byte* from = chunk_.data();
      do {
        std::size_t offset = 0;
        for (std::size_t axis = 0; axis < extents.size(); ++axis)
          offset = offset * extents[axis] + corner[axis] + place[axis];
        copy_runs(from, chunk_.size() / part[0], into + offset * bytes,
                  size_of(extents) / extents[0] * bytes, part[0], part.back() * bytes);
        from += part.back() * bytes;
      } while (advance(place, steps, part));
    } while (advance(corner, chunk, extents));
  }

  void require_readable(const hdf5::Storage& storage) const {
    if (!storage.missing_filter.empty()) {
      throw InputError(
          name(), fmt::format("it is compressed with the {} filter, which this HDF5 lacks; save it "
                              "plain or with gzip, or point HDF5_PLUGIN_PATH at the filter",
                              printable(storage.missing_filter)));
    }
    if (storage.written) return;
    throw InputError(name(), fmt::format("it declares {}, but none was ever written; check the "
                                         "dataset's name, and the program that made it",
                                         counted(static_cast<std::int64_t>(rows()), "row")));
  }

  /// netCDF's classic model has only signed integers.
  bool says_unsigned() const {
    return dataset_.has_attribute("_Unsigned") && dataset_.get<std::string>("_Unsigned") == "true";
  }

  std::vector<double> attribute(const std::string& key) const {
    try {
      return dataset_.has_attribute(key) ? dataset_.get_numbers(key) : std::vector<double>();
    } catch (const Error&) {
      throw InputError(name(), fmt::format("its attribute {} is not a number; mend it", key));
    }
  }

  double coefficient(const std::string& key, double otherwise) const {
    const std::vector<double> values = attribute(key);
    if (values.empty()) return otherwise;
    if (values.size() == 1 && std::isfinite(values[0])) return values[0];
    throw InputError(name(), fmt::format("its attribute {} is not one number; mend it", key));
  }

  /// `wrap` is what makes a negative attribute the stored value that it stands for.
  Packing read_packing(double wrap) const {
    Packing found{attribute("_FillValue"), coefficient("scale_factor", 1),
                  coefficient("add_offset", 0)};
    // Where a netCDF variable was not written, and names no fill value of its own.
    constexpr double kDefaultFill = 9.969209968386869e36;
    if (found.missing.empty() && type().code[0] == 'f' && dataset_.has_attribute("DIMENSION_LIST"))
      found.missing.push_back(kDefaultFill);
    for (const double value : attribute("missing_value")) found.missing.push_back(value);
    for (double& value : found.missing) {
      if (type().code == "f4") value = static_cast<float>(value);
      if (value < 0) value += wrap;
    }
    return found;
  }

  hdf5::Object dataset_;
  std::vector<std::byte> chunk_;
};

[[noreturn]] void refuse_unreadable(const std::string& name, std::string_view cause) {
  if (cause.find("version") == std::string_view::npos)
    throw InputError(name, fmt::format("it cannot be read as HDF5 ({})", cause));
  throw InputError(name, fmt::format("it was written in a newer format than this Drover's HDF5 {} "
                                     "reads ({}); save it without libver=\"latest\", or build "
                                     "Drover with a newer HDF5",
                                     hdf5::library_version(), cause));
}

/// Goes down from the file, so that a wrong name is answered with those that could stand there.
hdf5::Object find_dataset(const std::string& name) {
  hdf5::Object found = hdf5::open_file(file_of(name));
  const std::string member = member_of(name);
  std::string group = "/";
  for (std::size_t at = 0; at < member.size() && !found.is_dataset();) {
    const std::string part = member.substr(at, member.find('/', at) - at);
    at += part.size() + 1;
    if (part.empty()) continue;
    if (!found.has(part)) break;
    found = found.open(part);
    if (found.is_dataset() && at >= member.size()) return found;
    group += part + '/';
  }
  const std::vector<std::string> members =
      found.is_dataset() ? std::vector<std::string>() : found.members();
  throw InputError(name, members.empty()
                             ? fmt::format("that names no dataset, and {} holds none", quote(group))
                             : fmt::format("that names no dataset; write FILE:{}DATASET, with {}",
                                           printable(group), list_members(members)));
}

}  // namespace

std::unique_ptr<ArrayFile> open_hdf5_array(const std::string& name, bool unpack) {
  try {
    return std::make_unique<Hdf5Array>(name, find_dataset(name), unpack);
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    refuse_unreadable(name, error.what());
  }
}

}  // namespace drover
