// NumPy's .npz: a zip archive of .npy files, stored or deflated. The records are those of PKWARE's
// APPNOTE.TXT, with the Zip64 fields that a member of 4 GiB needs.
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "drover/core/error.h"
#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/arrays/byte_source.h"

namespace drover {
namespace {

[[noreturn]] void refuse_damage(const std::string& path) {
  throw InputError(path, "the archive is cut off or damaged; save or fetch it again");
}

struct Entry {
  std::uint64_t method, checksum, size, packed_size;
  std::uint64_t start;  ///< Of its local header.
};

class Archive {
 public:
  explicit Archive(const std::string& path) : path_(path), file_(open_bytes(path)) {}

  const std::string& path() const { return path_; }

  std::string bytes(std::uint64_t offset, std::size_t count) const {
    std::string text(count, '\0');
    read(offset, std::as_writable_bytes(std::span(text)));
    return text;
  }

  void read(std::uint64_t offset, std::span<std::byte> into) const {
    if (file_->read(offset, into) < into.size()) refuse_damage(path_);
  }

  /// Little-endian.
  std::uint64_t number(std::uint64_t offset, std::size_t size) const {
    const std::string text = bytes(offset, size);
    std::uint64_t value = 0;
    while (size-- > 0) value = value << 8U | static_cast<unsigned char>(text[size]);
    return value;
  }

  /// By their names, without ".npy".
  std::map<std::string, Entry> arrays() const {
    std::map<std::string, Entry> found;
    for (std::uint64_t at = directory(); bytes(at, 4) == "PK\1\2";) {
      const std::string name = bytes(at + 46, number(at + 28, 2));
      const std::uint64_t extras = at + 46 + name.size();
      const std::uint64_t end = extras + number(at + 30, 2);
      Entry entry{number(at + 10, 2), number(at + 16, 4), number(at + 24, 4), number(at + 20, 4),
                  number(at + 42, 4)};
      for (std::uint64_t extra = extras; extra < end; extra += 4 + number(extra + 2, 2)) {
        if (number(extra, 2) == 1) widen(entry, extra + 4);
      }
      if (name.ends_with(".npy")) found[name.substr(0, name.size() - 4)] = entry;
      at = end + number(at + 32, 2);
    }
    return found;
  }

  std::uint64_t contents_of(const Entry& entry) const {
    const std::uint64_t size = file_->size();
    if (bytes(entry.start, 4) != "PK\3\4" || entry.packed_size > size ||
        entry.size > entry.packed_size * ByteSource::kMostGrowth)
      refuse_damage(path_);
    return entry.start + 30 + number(entry.start + 26, 2) + number(entry.start + 28, 2);
  }

 private:
  static constexpr std::uint64_t kTooLarge = 0xffff'ffff;  // The number is in a Zip64 field.

  std::uint64_t directory() const {
    const std::uint64_t tail = std::min<std::uint64_t>(file_->size(), 22 + 0xffff);
    const std::size_t found = bytes(file_->size() - tail, tail).rfind("PK\5\6");
    if (found == std::string::npos) refuse_damage(path_);
    const std::uint64_t end = file_->size() - tail + found;
    const std::uint64_t start = number(end + 16, 4);
    return start != kTooLarge ? start : number(number(end - 12, 8) + 48, 8);
  }

  void widen(Entry& entry, std::uint64_t at) const {
    for (std::uint64_t* field : {&entry.size, &entry.packed_size, &entry.start}) {
      if (*field == kTooLarge) *field = number(std::exchange(at, at + 8), 8);
    }
  }

  std::string path_;
  std::unique_ptr<ByteSource> file_;
};

class Member final : public ByteSource {
 public:
  Member(Archive archive, const Entry& entry)
      : archive_(std::move(archive)), entry_(entry), start_(archive_.contents_of(entry)) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Member() override { inflateEnd(&stream_); }

  bool compressed() const override { return entry_.method == Z_DEFLATED; }
  std::uint64_t size() const override { return entry_.size; }

  std::size_t read(std::uint64_t offset, std::span<std::byte> into) override {
    offset = std::min(offset, size());
    into = into.first(std::min<std::uint64_t>(into.size(), size() - offset));
    if (!compressed()) {
      archive_.read(start_ + offset, into);
      return into.size();
    }
    if (offset < stream_.total_out) {
      inflateReset(&stream_);
      stream_.avail_in = 0;
      checksum_ = 0;
    }
    while (stream_.total_out < offset) {
      std::vector<std::byte> skipped(std::min<std::uint64_t>(offset - stream_.total_out, kPiece));
      unpack(skipped);
    }
    for (std::size_t done = 0; done < into.size(); done += kPiece)
      unpack(into.subspan(done, std::min(kPiece, into.size() - done)));
    return into.size();
  }

 private:
  static constexpr std::size_t kPiece = 1 << 18;

  void unpack(std::span<std::byte> into) {
    auto* first = reinterpret_cast<Bytef*>(into.data());
    stream_.next_out = first;
    stream_.avail_out = static_cast<uInt>(into.size());
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        packed_.resize(std::min<std::uint64_t>(kPiece, entry_.packed_size - stream_.total_in));
        archive_.read(start_ + stream_.total_in, packed_);
        stream_.next_in = reinterpret_cast<Bytef*>(packed_.data());
        stream_.avail_in = static_cast<uInt>(packed_.size());
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out > 0))
        refuse_damage(archive_.path());
    }
    checksum_ = crc32_z(checksum_, first, into.size());
    if (stream_.total_out == size() && checksum_ != entry_.checksum) refuse_damage(archive_.path());
  }

  Archive archive_;
  Entry entry_;
  std::uint64_t start_;
  z_stream stream_{};
  std::vector<std::byte> packed_;
  uLong checksum_ = 0;
};

}  // namespace

std::unique_ptr<ByteSource> open_npz_member(const std::string& path, const std::string& array) {
  Archive archive(path);
  const std::map<std::string, Entry> arrays = archive.arrays();
  if (arrays.empty())
    throw InputError(path, "this is a zip archive or a spreadsheet; unpack or export the data");

  std::string name = array.substr(array.starts_with('/') ? 1 : 0);
  if (name.ends_with(".npy")) name.resize(name.size() - 4);
  const auto found = name.empty() && arrays.size() == 1 ? arrays.begin() : arrays.find(name);
  if (found == arrays.end()) {
    std::vector<std::string> names;
    names.reserve(arrays.size());
    for (const auto& entry : arrays) names.push_back(entry.first);
    throw InputError(
        path, fmt::format("name one of its arrays, as FILE:NAME, with {}", list_members(names)));
  }
  if (found->second.method != 0 && found->second.method != Z_DEFLATED)
    throw InputError(path, "it is compressed in a way that NumPy does not write; save it again");
  return std::make_unique<Member>(std::move(archive), found->second);
}

}  // namespace drover
