#include "drover/core/hdf5.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <limits>
#include <numeric>
#include <string_view>
#include <type_traits>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/hdf5_handle.h"
#include "drover/core/text.h"
#include "drover/core/write_behind.h"

namespace drover::hdf5 {

std::string last_error() {
  std::string text;
  const auto keep_first = [](unsigned depth, const H5E_error2_t* entry, void* result) -> herr_t {
    if (depth == 0 && entry->desc != nullptr) *static_cast<std::string*>(result) = entry->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &text);
  constexpr std::string_view kQuoted = "error message = '";
  const std::size_t found = text.find(kQuoted);
  if (found == std::string::npos) return printable(text);
  const std::size_t start = found + kQuoted.size();
  return printable(text.substr(start, text.find('\'', start) - start));
}

namespace {

template <class T>
Handle type_of() {
  if constexpr (std::is_same_v<T, float>) {
    return Handle(H5Tcopy(H5T_NATIVE_FLOAT));
  } else if constexpr (std::is_same_v<T, double>) {
    return Handle(H5Tcopy(H5T_NATIVE_DOUBLE));
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return Handle(H5Tcopy(H5T_NATIVE_INT64));
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    return Handle(H5Tcopy(H5T_NATIVE_UINT64));
  } else {  // The kind of string that h5py reads as str.
    Handle type(H5Tcopy(H5T_C_S1));
    check(H5Tset_size(type.id(), H5T_VARIABLE));
    check(H5Tset_cset(type.id(), H5T_CSET_UTF8));
    return type;
  }
}

Handle make_space(const Dimensions& dimensions) {
  const std::vector<hsize_t> extents(dimensions.begin(), dimensions.end());
  return Handle(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
}

/// A scalar has no dimensions, and stays selected.
Handle select(Handle space, const Hyperslab& place) {
  const auto wide = [](const Dimensions& all) {
    return std::vector<hsize_t>(all.begin(), all.end());
  };
  if (!place.start.empty()) {
    check(H5Sselect_hyperslab(space.id(), H5S_SELECT_SET, wide(place.start).data(),
                              wide(place.stride).data(), wide(place.count).data(),
                              wide(place.block).data()));
  }
  return space;
}

void read_selected(hid_t dataset, const Handle& type, const Hyperslab& place, void* into) {
  check(H5Dread(dataset, type.id(), make_space(place.extents()).id(),
                select(Handle(H5Dget_space(dataset)), place).id(), H5P_DEFAULT, into));
}

/// The names of a virtual dataset's sources are formats, as for printf.
std::string escape_percent(std::string_view name) {
  std::string escaped;
  for (const char c : name) escaped.append(c == '%' ? 2 : 1, c);
  return escaped;
}

/// Where `count` values in C order, from value `first`, lie in memory and in a dataset.
std::pair<Handle, Handle> select_flat(hid_t dataset, const Dimensions& extents, std::size_t first,
                                      std::size_t count) {
  Handle file(H5Dget_space(dataset));
  const hsize_t length = count;
  // Each turn takes the largest block that begins at `first`.
  for (H5S_seloper_t how = H5S_SELECT_SET; count > 0 && !extents.empty(); how = H5S_SELECT_OR) {
    std::vector<hsize_t> start(extents.size());
    std::vector<hsize_t> block(extents.size(), 1);
    std::size_t size = 1;
    for (std::size_t axis = extents.size(), stride = 1; axis-- > 0; stride *= extents[axis]) {
      start[axis] = first / stride % extents[axis];
      if (size < stride) continue;  // It has only part of a later axis.
      block[axis] = std::min<std::size_t>(extents[axis] - start[axis], count / stride);
      size *= block[axis];
    }
    check(H5Sselect_hyperslab(file.id(), how, start.data(), nullptr, block.data(), nullptr));
    first += size;
    count -= size;
  }
  return {Handle(H5Screate_simple(1, &length, nullptr)), std::move(file)};
}

std::size_t slice_size(const Dimensions& extents) {
  return std::reduce(extents.begin() + (extents.empty() ? 0 : 1), extents.end(), std::size_t{1},
                     std::multiplies());
}

/// Empty unless it is one of NumPy's plain numbers. Enumerations and bits, which is how h5py and
/// PyTables store booleans, count as integers.
std::string numpy_name(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  const std::size_t bytes = H5Tget_size(type);
  if (bytes == 1 && kind == H5T_BITFIELD) return "|b1";
  if (kind == H5T_ENUM) {
    const std::string name = numpy_name(Handle(H5Tget_super(type)).id());
    return name.ends_with("u1") ? "|b1" : name;
  }
  if ((kind != H5T_INTEGER && kind != H5T_FLOAT) || !std::has_single_bit(bytes) || bytes > 8 ||
      H5Tget_precision(type) != 8 * bytes)
    return "";
  const std::size_t ieee_bias = bytes == 2 ? 15 : bytes == 4 ? 127 : 1023;
  if (kind == H5T_FLOAT && H5Tget_ebias(type) != ieee_bias) return "";
  const char letter = kind == H5T_FLOAT ? 'f' : H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i';
  return fmt::format("{}{}{}", H5Tget_order(type) == H5T_ORDER_BE ? '>' : '<', letter, bytes);
}

/// The dataset's own type if NumPy has it, and otherwise double for any other number.
Handle block_type(hid_t dataset) {
  Handle type(H5Dget_type(dataset));
  const H5T_class_t kind = H5Tget_class(type.id());
  if ((kind == H5T_INTEGER || kind == H5T_FLOAT) && numpy_name(type.id()).empty())
    return type_of<double>();
  return type;
}

std::string find_missing_filter(hid_t properties) {
  for (int i = 0; i < check(H5Pget_nfilters(properties)); ++i) {
    std::array<char, 64> name{};
    const H5Z_filter_t filter = check(H5Pget_filter2(properties, i, nullptr, nullptr, nullptr,
                                                     name.size() - 1, name.data(), nullptr));
    if (H5Zfilter_avail(filter) > 0) continue;
    constexpr H5Z_filter_t kLzf = 32000;
    return filter == kLzf ? "LZF" : name[0] != 0 ? name.data() : std::to_string(filter);
  }
  return "";
}

/// A dataset's size in the file takes a walk over all its chunks, which this mostly saves.
bool has_first_chunk(hid_t dataset, std::size_t dimensions) {
  const std::vector<hsize_t> origin(dimensions);
  hsize_t bytes = 0;
  return dimensions > 0 && H5Dget_chunk_storage_size(dataset, origin.data(), &bytes) >= 0 &&
         bytes > 0;
}

}  // namespace

Dimensions Hyperslab::extents() const {
  Dimensions all(count.size());
  std::ranges::transform(count, block, all.begin(), std::multiplies());
  return all;
}

Object::Object(Handle handle, WriteBehind* behind)
    : handle_(std::make_shared<const Handle>(std::move(handle))), behind_(behind) {}

bool Object::has(const std::string& name) const {
  const auto turn = take_turn();
  return check(H5Lexists(handle_->id(), name.c_str(), H5P_DEFAULT)) > 0;
}

std::vector<std::string> Object::members() const {
  const auto turn = take_turn();
  H5G_info_t info{};
  check(H5Gget_info(handle_->id(), &info));
  std::vector<std::string> names;
  for (hsize_t i = 0; i < info.nlinks; ++i) {
    const auto get_name = [&](char* into, std::size_t size) {
      return check(H5Lget_name_by_idx(handle_->id(), ".", H5_INDEX_NAME, H5_ITER_INC, i, into, size,
                                      H5P_DEFAULT));
    };
    std::string& name = names.emplace_back(get_name(nullptr, 0), '\0');
    get_name(name.data(), name.size() + 1);
  }
  return names;
}

Object Object::open(const std::string& name) const {
  const auto turn = take_turn();
  return Object(Handle(H5Oopen(handle_->id(), name.c_str(), H5P_DEFAULT)), behind_);
}

Object Object::create_group(const std::string& name) const {
  const auto turn = take_turn();
  return Object(
      Handle(H5Gcreate2(handle_->id(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)),
      behind_);
}

void Object::link(const std::string& name, const std::string& alias) const {
  const auto turn = take_turn();
  check(H5Lcreate_hard(handle_->id(), name.c_str(), handle_->id(), alias.c_str(), H5P_DEFAULT,
                       H5P_DEFAULT));
}

void Object::remove(const std::string& name) const {
  const auto turn = take_turn();
  check(H5Ldelete(handle_->id(), name.c_str(), H5P_DEFAULT));
}

template <class T>
Object Object::write(const std::string& name, std::span<const T> values,
                     Dimensions dimensions) const {
  if (dimensions.empty()) dimensions = {values.size()};
  Object dataset = create<T>(name, dimensions);
  dataset.write_rows(0, values);
  return dataset;
}

template <class T>
Object Object::create(const std::string& name, const Dimensions& dimensions) const {
  const auto turn = take_turn();
  return Object(
      Handle(H5Dcreate2(handle_->id(), name.c_str(), type_of<T>().id(), make_space(dimensions).id(),
                        H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)),
      behind_);
}

template <class T>
Object Object::create_virtual(const std::string& name, const Dimensions& dimensions,
                              std::span<const Source> sources) const {
  const auto turn = take_turn();
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  const T missing = std::numeric_limits<T>::quiet_NaN();
  check(H5Pset_fill_value(properties.id(), type_of<T>().id(), &missing));
  for (const Source& source : sources) {
    check(H5Pset_virtual(properties.id(), select(make_space(dimensions), source.place).id(),
                         escape_percent(source.file).c_str(),
                         escape_percent(source.dataset).c_str(),
                         make_space(source.place.extents()).id()));
  }
  return Object(
      Handle(H5Dcreate2(handle_->id(), name.c_str(), type_of<T>().id(), make_space(dimensions).id(),
                        H5P_DEFAULT, properties.id(), H5P_DEFAULT)),
      behind_);
}

template <class T>
void Object::write_rows(std::size_t first, std::span<const T> values) const {
  write_flat(first * slice_size(dimensions()), values);
}

template <class T>
void Object::write_flat(std::size_t first, std::span<const T> values) const {
  auto turn = take_turn();
  if (values.empty()) return;
  const auto [memory, file] = select_flat(handle_->id(), dimensions(), first, values.size());
  check(H5Dwrite(handle_->id(), type_of<T>().id(), memory.id(), file.id(), H5P_DEFAULT,
                 values.data()));
  // A small write is buffered until the dataset closes, where a failure would go unseen.
  check(H5Dflush(handle_->id()));

  constexpr std::size_t kLeastBytesFollowed = 1 << 17;
  if (behind_ == nullptr || values.size_bytes() < kLeastBytesFollowed) return;
  const haddr_t offset = H5Dget_offset(handle_->id());
  if (offset == HADDR_UNDEF ||
      H5Tequal(Handle(H5Dget_type(handle_->id())).id(), type_of<T>().id()) <= 0)
    return;
  turn.unlock();
  behind_->note(offset + first * sizeof(T), std::as_bytes(values));
}

template <class T>
void Object::read_rows(std::size_t first, std::span<T> values) const {
  read_flat(first * slice_size(dimensions()), values);
}

template <class T>
void Object::read_flat(std::size_t first, std::span<T> values) const {
  const auto turn = take_turn();
  if (values.empty()) return;
  const auto [memory, file] = select_flat(handle_->id(), dimensions(), first, values.size());
  check(H5Dread(handle_->id(), type_of<T>().id(), memory.id(), file.id(), H5P_DEFAULT,
                values.data()));
}

Dimensions Object::dimensions() const {
  const auto turn = take_turn();
  const Handle space(H5Dget_space(handle_->id()));
  std::vector<hsize_t> extents(check(H5Sget_simple_extent_ndims(space.id())));
  check(H5Sget_simple_extent_dims(space.id(), extents.data(), nullptr));
  return {extents.begin(), extents.end()};
}

bool Object::is_dataset() const {
  const auto turn = take_turn();
  return H5Iget_type(handle_->id()) == H5I_DATASET;
}

Storage Object::storage() const {
  const auto turn = take_turn();
  const Handle properties(H5Dget_create_plist(handle_->id()));
  Storage storage{numpy_name(block_type(handle_->id()).id())};
  const H5D_layout_t layout = H5Pget_layout(properties.id());
  if (layout == H5D_CHUNKED) {
    std::vector<hsize_t> chunk(dimensions().size());
    check(H5Pget_chunk(properties.id(), static_cast<int>(chunk.size()), chunk.data()));
    storage.chunk.assign(chunk.begin(), chunk.end());
    storage.missing_filter = find_missing_filter(properties.id());
  }
  storage.is_virtual = layout == H5D_VIRTUAL;
  const bool elsewhere = storage.is_virtual || H5Pget_external_count(properties.id()) > 0;
  storage.written = elsewhere || has_first_chunk(handle_->id(), storage.chunk.size()) ||
                    H5Dget_storage_size(handle_->id()) > 0;
  return storage;
}

void Object::read_block(const Dimensions& start, const Dimensions& extents, std::byte* into) const {
  const auto turn = take_turn();
  read_selected(handle_->id(), block_type(handle_->id()), Hyperslab::box(start, extents), into);
}

void Object::read_hyperslab(const Hyperslab& place, std::span<float> values) const {
  const auto turn = take_turn();
  read_selected(handle_->id(), type_of<float>(), place, values.data());
}

template <class T>
std::vector<T> Object::read() const {
  const auto turn = take_turn();
  const Handle space(H5Dget_space(handle_->id()));
  std::vector<T> values(check(H5Sget_simple_extent_npoints(space.id())));
  if (!values.empty()) {
    check(H5Dread(handle_->id(), type_of<T>().id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  }
  return values;
}

bool Object::has_attribute(const std::string& name) const {
  const auto turn = take_turn();
  return check(H5Aexists(handle_->id(), name.c_str())) > 0;
}

void Object::remove_attribute(const std::string& name) const {
  const auto turn = take_turn();
  check(H5Adelete(handle_->id(), name.c_str()));
}

template <class T>
void Object::set(const std::string& name, const T& value) const {
  const auto turn = take_turn();
  const Handle type = type_of<T>();
  const Handle space(H5Screate(H5S_SCALAR));
  const Handle attribute(
      H5Acreate2(handle_->id(), name.c_str(), type.id(), space.id(), H5P_DEFAULT, H5P_DEFAULT));
  if constexpr (std::is_same_v<T, std::string>) {
    const char* text = value.c_str();
    check(H5Awrite(attribute.id(), type.id(), &text));
  } else {
    check(H5Awrite(attribute.id(), type.id(), &value));
  }
}

template <class T>
T Object::get(const std::string& name) const {
  const auto turn = take_turn();
  const Handle attribute(H5Aopen(handle_->id(), name.c_str(), H5P_DEFAULT));
  const Handle space(H5Aget_space(attribute.id()));
  if (H5Sget_simple_extent_npoints(space.id()) != 1) {
    throw Error(fmt::format("the attribute {} is not a single value", quote(name)));
  }
  if constexpr (std::is_same_v<T, std::string>) {
    if (const Handle type(H5Aget_type(attribute.id()));
        H5Tget_class(type.id()) == H5T_STRING && H5Tis_variable_str(type.id()) == 0) {
      std::string fixed(H5Tget_size(type.id()), '\0');  // As netCDF and MATLAB write text.
      check(H5Aread(attribute.id(), type.id(), fixed.data()));
      return fixed.substr(0, fixed.find('\0'));
    }
    char* text = nullptr;
    check(H5Aread(attribute.id(), type_of<T>().id(), &text));
    const std::unique_ptr<char, decltype(&H5free_memory)> owner(text, H5free_memory);
    return text == nullptr ? "" : text;
  } else {
    T value{};
    check(H5Aread(attribute.id(), type_of<T>().id(), &value));
    return value;
  }
}

std::vector<double> Object::get_numbers(const std::string& name) const {
  const auto turn = take_turn();
  const Handle attribute(H5Aopen(handle_->id(), name.c_str(), H5P_DEFAULT));
  const Handle space(H5Aget_space(attribute.id()));
  std::vector<double> values(check(H5Sget_simple_extent_npoints(space.id())));
  if (!values.empty()) check(H5Aread(attribute.id(), type_of<double>().id(), values.data()));
  return values;
}

template Object Object::write(const std::string&, std::span<const float>, Dimensions) const;
template Object Object::write(const std::string&, std::span<const double>, Dimensions) const;
template Object Object::write(const std::string&, std::span<const std::int64_t>, Dimensions) const;
template Object Object::write(const std::string&, std::span<const char* const>, Dimensions) const;
template Object Object::create<float>(const std::string&, const Dimensions&) const;
template Object Object::create<std::uint64_t>(const std::string&, const Dimensions&) const;
template Object Object::create<double>(const std::string&, const Dimensions&) const;
template Object Object::create<std::int64_t>(const std::string&, const Dimensions&) const;
template Object Object::create_virtual<float>(const std::string&, const Dimensions&,
                                              std::span<const Source>) const;
template Object Object::create_virtual<std::uint64_t>(const std::string&, const Dimensions&,
                                                      std::span<const Source>) const;
template void Object::write_flat(std::size_t, std::span<const std::uint64_t>) const;
template void Object::read_flat(std::size_t, std::span<std::uint64_t>) const;
template void Object::write_flat(std::size_t, std::span<const float>) const;
template void Object::read_flat(std::size_t, std::span<float>) const;
template void Object::write_flat(std::size_t, std::span<const double>) const;
template void Object::read_flat(std::size_t, std::span<double>) const;
template void Object::write_flat(std::size_t, std::span<const std::int64_t>) const;
template void Object::read_flat(std::size_t, std::span<std::int64_t>) const;
template void Object::write_rows(std::size_t, std::span<const float>) const;
template void Object::write_rows(std::size_t, std::span<const std::uint64_t>) const;
template void Object::read_rows(std::size_t, std::span<float>) const;
template void Object::read_rows(std::size_t, std::span<std::uint64_t>) const;
template std::vector<float> Object::read() const;
template std::vector<double> Object::read() const;
template std::vector<std::int64_t> Object::read() const;
template void Object::set(const std::string&, const double&) const;
template void Object::set(const std::string&, const std::int64_t&) const;
template void Object::set(const std::string&, const std::string&) const;
template double Object::get(const std::string&) const;
template std::int64_t Object::get(const std::string&) const;
template std::string Object::get(const std::string&) const;

}  // namespace drover::hdf5
