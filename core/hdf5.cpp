#include "drover/core/hdf5.h"

#include <fmt/format.h>
#include <hdf5.h>

#include <cstdlib>
#include <functional>
#include <numeric>
#include <string_view>
#include <type_traits>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/files.h"
#include "drover/core/seal.h"
#include "drover/core/text.h"

namespace drover::hdf5 {
namespace {

/// The innermost entry of HDF5's error stack, reduced to the system's words where it quotes them.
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

template <class Status>
Status check(Status status) {
  if (status < 0) throw Error(last_error());
  return status;
}

}  // namespace

class Handle {
 public:
  explicit Handle(hid_t id) : id_(check(id)) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  hid_t id() const { return id_; }
  hid_t release() { return std::exchange(id_, -1); }

 private:
  hid_t id_;
};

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

/// Where `count` values lie in memory, and in a dataset from slice `first`.
std::pair<Handle, Handle> select_rows(hid_t dataset, const Dimensions& dimensions,
                                      std::size_t first, std::size_t count) {
  std::vector<hsize_t> start(dimensions.size());
  std::vector<hsize_t> extents(dimensions.begin(), dimensions.end());
  start.at(0) = first;
  extents[0] =
      count / std::reduce(extents.begin() + 1, extents.end(), hsize_t{1}, std::multiplies());
  Handle file(H5Dget_space(dataset));
  check(H5Sselect_hyperslab(file.id(), H5S_SELECT_SET, start.data(), nullptr, extents.data(),
                            nullptr));
  return {Handle(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr)),
          std::move(file)};
}

Handle file_access() {
  H5dont_atexit();  // Its exit handler crashes on a file that a full disk kept from closing.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  Handle properties(H5Pcreate(H5P_FILE_ACCESS));
#if H5_VERSION_GE(1, 12, 1) || (H5_VERS_MINOR == 10 && H5_VERS_RELEASE >= 7)
  // Locks fail on some Lustre and NFS mounts, and a file that is renamed into place needs none.
  check(H5Pset_file_locking(properties.id(), false, true));
#else
  setenv("HDF5_USE_FILE_LOCKING", "FALSE",
         0);  // NOLINT(concurrency-mt-unsafe): the only way there.
#endif
  return properties;
}

}  // namespace

Object::Object(Handle handle) : handle_(std::make_shared<const Handle>(std::move(handle))) {}

bool Object::has(const std::string& name) const {
  return check(H5Lexists(handle_->id(), name.c_str(), H5P_DEFAULT)) > 0;
}

std::vector<std::string> Object::members() const {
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
  return Object(Handle(H5Oopen(handle_->id(), name.c_str(), H5P_DEFAULT)));
}

Object Object::create_group(const std::string& name) const {
  return Object(
      Handle(H5Gcreate2(handle_->id(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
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
  const std::vector<hsize_t> extents(dimensions.begin(), dimensions.end());
  const Handle space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
  return Object(Handle(H5Dcreate2(handle_->id(), name.c_str(), type_of<T>().id(), space.id(),
                                  H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
}

template <class T>
void Object::write_rows(std::size_t first, std::span<const T> values) const {
  if (values.empty()) return;
  const auto [memory, file] = select_rows(handle_->id(), dimensions(), first, values.size());
  check(H5Dwrite(handle_->id(), type_of<T>().id(), memory.id(), file.id(), H5P_DEFAULT,
                 values.data()));
  // A small write is buffered until the dataset closes, where a failure would go unseen.
  check(H5Dflush(handle_->id()));
}

template <class T>
void Object::read_rows(std::size_t first, std::span<T> values) const {
  if (values.empty()) return;
  const auto [memory, file] = select_rows(handle_->id(), dimensions(), first, values.size());
  check(H5Dread(handle_->id(), type_of<T>().id(), memory.id(), file.id(), H5P_DEFAULT,
                values.data()));
}

Dimensions Object::dimensions() const {
  const Handle space(H5Dget_space(handle_->id()));
  std::vector<hsize_t> extents(check(H5Sget_simple_extent_ndims(space.id())));
  check(H5Sget_simple_extent_dims(space.id(), extents.data(), nullptr));
  return {extents.begin(), extents.end()};
}

bool Object::holds_bytes() const {
  const Handle type(H5Dget_type(handle_->id()));
  return H5Tget_class(type.id()) == H5T_INTEGER && H5Tget_size(type.id()) == 1 &&
         H5Tget_sign(type.id()) == H5T_SGN_NONE;
}

template <class T>
std::vector<T> Object::read() const {
  const Handle space(H5Dget_space(handle_->id()));
  std::vector<T> values(check(H5Sget_simple_extent_npoints(space.id())));
  if (!values.empty()) {
    check(H5Dread(handle_->id(), type_of<T>().id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  }
  return values;
}

bool Object::has_attribute(const std::string& name) const {
  return check(H5Aexists(handle_->id(), name.c_str())) > 0;
}

template <class T>
void Object::set(const std::string& name, const T& value) const {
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
  const Handle attribute(H5Aopen(handle_->id(), name.c_str(), H5P_DEFAULT));
  const Handle space(H5Aget_space(attribute.id()));
  if (H5Sget_simple_extent_npoints(space.id()) != 1) {
    throw Error(fmt::format("the attribute {} is not a single value", quote(name)));
  }
  if constexpr (std::is_same_v<T, std::string>) {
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

void write_file(const std::filesystem::path& path, const std::function<void(const Object&)>& fill) {
  replace_file(path, [&](const std::filesystem::path& aside) {
    const Handle access = file_access();
    Handle file(H5Fcreate(aside.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access.id()));
    fill(Object(Handle(H5Gopen2(file.id(), "/", H5P_DEFAULT))));
    check(H5Fclose(file.release()));
    add_seal(aside);
  });
}

void verify_file(const std::filesystem::path& path) {
  const Seal seal = check_seal(path);
  if (seal == Seal::broken) throw Error("its checksum is wrong");
  if (seal == Seal::whole) return;
  // It is older than seals, or was edited; unless there is something where the seal would be.
  const Handle access = file_access();
  const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.id()));
  haddr_t end = 0;
  check(H5Fget_eoa(file.id(), &end));
  std::error_code ignored;
  if (std::filesystem::file_size(path, ignored) > end) throw Error("its checksum is unreadable");
}

std::string library_version() {
  return fmt::format("{}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE);
}

Object open_file(const std::filesystem::path& path) {
  const Handle access = file_access();
  return Object(Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.id())));
}

template Object Object::write(const std::string&, std::span<const float>, Dimensions) const;
template Object Object::write(const std::string&, std::span<const double>, Dimensions) const;
template Object Object::write(const std::string&, std::span<const std::int64_t>, Dimensions) const;
template Object Object::write(const std::string&, std::span<const char* const>, Dimensions) const;
template Object Object::create<float>(const std::string&, const Dimensions&) const;
template Object Object::create<std::uint64_t>(const std::string&, const Dimensions&) const;
template void Object::write_rows(std::size_t, std::span<const float>) const;
template void Object::write_rows(std::size_t, std::span<const std::uint64_t>) const;
template void Object::read_rows(std::size_t, std::span<float>) const;
template void Object::read_rows(std::size_t, std::span<std::uint64_t>) const;
template void Object::read_rows(std::size_t, std::span<double>) const;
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
