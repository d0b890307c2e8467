#include "drover/workers/data/spool.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

[[noreturn]] void fail(std::string_view action, int error_number) {
  throw Error(
      fmt::format("the data is too large for memory, and a scratch file in {} could not be {}: {}; "
                  "point TMPDIR at a local disk with room, or spread the job over more hosts",
                  printable(Spool::folder().string()), action, system_message(error_number)));
}

/// Calls pread or pwrite until all is moved.
template <class Byte, class Call>
void move_all(const Call& call, int file, std::span<Byte> bytes, std::size_t offset,
              std::string_view action) {
  while (!bytes.empty()) {
    const ssize_t moved = call(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) fail(action, moved == 0 ? EIO : errno);
    bytes = bytes.subspan(moved);
    offset += moved;
  }
}

}  // namespace

std::filesystem::path Spool::folder() {
  const char* named = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  return named != nullptr && *named != '\0' ? named : "/var/tmp";
}

void Spool::require_room(std::string_view source, double bytes) {
  std::error_code error;
  const auto available = static_cast<double>(std::filesystem::space(folder(), error).available);
  if (error || bytes <= available) return;
  throw InputError(
      source,
      fmt::format("a worker's share needs {}, which is more than its memory, and than the {} free "
                  "in {}; spread the job over more hosts, or point TMPDIR at a larger disk",
                  format_bytes(bytes), format_bytes(available), printable(folder().string())));
}

Spool::Spool() {
  std::string name = (folder() / "drover-rows-XXXXXX").string();
  const int number = mkostemp(name.data(), O_CLOEXEC);
  if (number < 0) fail("made", errno);
  file_ = Descriptor(number);
  unlink(name.c_str());
}

void Spool::add(const Dataset& rows) {
  const std::size_t start = blocks_.empty() ? 0 : blocks_.back().place.end;
  label_shape_ = rows.label_shape;
  Block block{rows.storage, rows.shape, rows.rows(), {start, start}};
  Dataset::for_each_array(rows, [&](const auto& array) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(array));
    move_all(pwrite, file_.number(), bytes, block.place.end, "written");
    block.place.end += bytes.size();
    block.sizes.push_back(array.size());
  });
  blocks_.push_back(std::move(block));
  largest_ = std::max(largest_, rows.memory());
}

Dataset Spool::read(std::size_t block) const {
  const Block& stored = blocks_[block];
  Dataset rows{stored.storage, stored.shape, label_shape_};
  std::size_t offset = stored.place.begin;
  auto size = stored.sizes.begin();
  Dataset::for_each_array(rows, [&](auto& array) {
    array.resize(*size++);
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(array));
    move_all(pread, file_.number(), bytes, offset, "read");
    offset += bytes.size();
  });
  return rows;
}

void Spool::prefetch(std::size_t block) const {
  const Range place = blocks_[block].place;
  posix_fadvise(file_.number(), static_cast<off_t>(place.begin), static_cast<off_t>(place.size()),
                POSIX_FADV_WILLNEED);
}

}  // namespace drover
