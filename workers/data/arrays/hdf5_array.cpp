#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/hdf5.h"
#include "drover/core/text.h"
#include "drover/workers/data/arrays/array_file.h"

namespace drover {
namespace {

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
      dataset_.read_block(start, extents, into);
    } catch (const Error& error) {
      throw InputError(name(),
                       fmt::format("it cannot be read ({}); save or fetch it again", error.what()));
    }
  }

 private:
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
