// Opens, writes and verifies whole HDF5 files.
#include <fmt/format.h>

#include <cstdlib>
#include <functional>

#include "drover/core/checksum.h"
#include "drover/core/files.h"
#include "drover/core/hdf5.h"
#include "drover/core/hdf5_handle.h"
#include "drover/core/write_behind.h"

namespace drover::hdf5 {
namespace {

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

/// Has `fill` write to the file at `path`, which `open` gives, and adds its checksum.
void fill_file(const std::filesystem::path& path, const std::function<hid_t(hid_t access)>& open,
               const std::function<void(const Object&)>& fill) {
  auto turn = take_turn();
  Handle file(open(file_access().id()));
  WriteBehind behind(path);
  {
    const Object root(Handle(H5Gopen2(file.id(), "/", H5P_DEFAULT)), &behind);
    turn.unlock();
    fill(root);
  }
  turn.lock();
  check(H5Fclose(file.release()));
  turn.unlock();
  append_checksum(path, behind.extents());
}

}  // namespace

void write_file(const std::filesystem::path& path, const std::function<void(const Object&)>& fill) {
  replace_file(path, [&](const std::filesystem::path& aside) {
    fill_file(
        aside,
        [&](hid_t access) { return H5Fcreate(aside.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access); },
        fill);
  });
}

void write_edited(const std::filesystem::path& path, const std::filesystem::path& original,
                  const std::function<void(const Object&)>& edit) {
  replace_file(path, [&](const std::filesystem::path& aside) {
    std::error_code failure;
    if (!copy_file(original, aside, failure)) throw Error(failure.message());
    permissions(aside, std::filesystem::perms::owner_write, std::filesystem::perm_options::add);
    fill_file(
        aside, [&](hid_t access) { return H5Fopen(aside.c_str(), H5F_ACC_RDWR, access); }, edit);
  });
}

void verify_file(const std::filesystem::path& path) {
  const Checksum checksum = verify_checksum(path);
  if (checksum == Checksum::broken) throw Error("its checksum is wrong");
  if (checksum == Checksum::whole) return;
  // It is older than checksums, or was edited; unless there is something where one would be.
  const auto turn = take_turn();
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
  const auto turn = take_turn();
  const Handle access = file_access();
  return Object(Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.id())));
}

}  // namespace drover::hdf5
