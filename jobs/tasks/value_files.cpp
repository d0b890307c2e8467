#include "drover/jobs/tasks/value_files.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>

#include "drover/core/arithmetic.h"
#include "drover/core/shared_memory.h"
#include "drover/core/text.h"

namespace drover::tasks {
namespace {

Descriptor make_spill_file(const std::filesystem::path& folder) {
  std::string name = folder / "drover-spill-XXXXXX";
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (file.number() < 0)
    throw InputError(fmt::format("cannot make a file in {}: {}; choose another --spill-dir",
                                 printable(folder.string()), system_message(errno)));
  unlink(name.c_str());
  return file;
}

}  // namespace

ValueFiles::ValueFiles(const std::filesystem::path& spill_folder)
    : spill_folder_(spill_folder),
      files_{SharedMemory::make_file(), make_spill_file(spill_folder)} {}

void ValueFiles::read(const Extent& extent, std::span<std::byte> into) const {
  if (pread(files_.at(extent.on_disk).number(), into.data(), into.size(),
            static_cast<off_t>(extent.offset)) != std::ssize(into))
    throw Error("cannot read a stored value: " + system_message(errno));
}

void ValueFiles::write(const Extent& extent, std::span<const std::byte> from) const {
  for (auto offset = static_cast<off_t>(extent.offset); !from.empty();) {
    const ssize_t written =
        pwrite(files_.at(extent.on_disk).number(), from.data(), from.size(), offset);
    if (written < 0) {
      throw Error(fmt::format(
          "cannot store a value in {}: {}; make room, or change --max-store-memory or --spill-dir",
          extent.on_disk != 0 ? printable(spill_folder_.string()) : "memory",
          system_message(errno)));
    }
    from = from.subspan(written);
    offset += written;
  }
}

void ValueFiles::discard(const Extent& extent) const {
  // Where a file system cannot, the room is still used again.
  fallocate(files_.at(extent.on_disk).number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(extent.offset),
            static_cast<off_t>(round_up(extent.bytes, kExtentAlignment)));
}

}  // namespace drover::tasks
