#include "drover/workers/data/input_file.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/foreign_formats.h"

namespace drover {
namespace {

gzFile open_regular(const std::string& path) {
  std::error_code failure;
  const std::filesystem::file_status status = std::filesystem::status(path, failure);
  if (failure) throw InputError(path, failure.message() + "; check the path, on every host");
  // Each worker opens the file for itself, so a pipe would starve all but one of them.
  if (!is_regular_file(status))
    throw InputError(path, "this is not a regular file; save it as one");
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) throw InputError(path, system_message(errno));
  const std::uintmax_t size = std::filesystem::file_size(path, failure);
  std::uintmax_t buffer = std::clamp<std::uintmax_t>(size, 1024, LineReader::kBuffer / 4);
  // zlib 1.3.2 takes a file that ends just where its buffer does for one that was cut off.
  while (size > 0 && size % buffer == 0) ++buffer;
  gzbuffer(file, buffer);
  return file;
}

}  // namespace

InputFile::InputFile(std::string path)
    : path_(std::move(path)), file_(open_regular(path_), gzclose) {}

std::size_t InputFile::read(std::span<std::byte> into) {
  const std::size_t bytes = gzfread(into.data(), 1, into.size(), file_.get());
  check_growth();
  if (bytes == into.size()) return bytes;
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw InputError(path_, system_message(errno));
  if (status != Z_OK) {
    throw InputError(path_, fmt::format("the gzip data is {}; fetch the file again",
                                        status == Z_BUF_ERROR ? "cut off" : "damaged"));
  }
  return bytes;
}

bool InputFile::append_to(std::vector<std::byte>& buffer, std::size_t bytes) {
  constexpr std::size_t kPiece = 1 << 20;
  while (bytes > 0) {
    const std::size_t more = std::min(kPiece, bytes);
    buffer.resize(buffer.size() + more);
    if (read(std::span(buffer).last(more)) < more) return false;
    bytes -= more;
  }
  return true;
}

void InputFile::check_growth() const {
  const auto unpacked = static_cast<double>(gztell(file_.get()));
  if (unpacked < kSizeOfAnyGrowth ||
      unpacked < kMostGrowth * static_cast<double>(gzoffset(file_.get())))
    return;
  throw InputError(
      path_,
      fmt::format("it unpacks to over {:g} times its size; if that is right, unpack it with gunzip",
                  kMostGrowth));
}

std::optional<std::uint64_t> InputFile::plain_size() const {
  std::error_code failure;
  const std::uint64_t size = std::filesystem::file_size(path_, failure);
  return failure || gzdirect(file_.get()) == 0 ? std::nullopt : std::optional(size);
}

void InputFile::seek(std::uint64_t offset) {
  if (gzseek(file_.get(), static_cast<z_off_t>(offset), SEEK_SET) < 0) {
    throw InputError(path_, system_message(errno));
  }
}

LineReader::LineReader(std::string path)
    : file_(std::move(path)),
      buffer_(std::min<std::uint64_t>(kBuffer, 2 * file_.plain_size().value_or(kBuffer) + 2)) {
  refill();
  if (unread_.starts_with("\xff\xfe") || unread_.starts_with("\xfe\xff")) {
    converted_ = utf16_.emplace("UTF-16").convert(std::exchange(unread_, {}));
    read_ = 0;
    refill();
  }
  if (const auto advice = binary_format(unread_)) throw InputError(file_.path(), *advice);
  if (unread_.starts_with("\xef\xbb\xbf")) unread_.remove_prefix(3);
  const std::size_t first_end = unread_.find_first_of("\r\n");
  const std::size_t after = unread_.find_first_not_of('\r', first_end);
  if (after != std::string_view::npos && unread_[after] != '\n') terminator_ = '\r';
}

std::size_t LineReader::read(std::span<char> into) {
  if (!utf16_) return file_.read(std::as_writable_bytes(into));
  while (converted_.size() < into.size()) {
    const std::size_t bytes = file_.read(std::as_writable_bytes(into));
    if (bytes == 0) break;
    converted_ += utf16_->convert({into.data(), bytes});
  }
  const std::size_t count = converted_.copy(into.data(), into.size());
  converted_.erase(0, count);
  return count;
}

void LineReader::refill() {
  const std::size_t kept = unread_.size();
  if (kept >= kLongestLine) {
    throw InputError(file_.path(), line_number_ + 1,
                     fmt::format("a line may be at most {} long", format_bytes(kLongestLine)));
  }
  if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
  if (kept == buffer_.size()) buffer_.resize(2 * kept);
  const std::size_t added = read(std::span(buffer_).subspan(kept));
  read_ += added;
  exhausted_ = kept + added < buffer_.size();
  unread_ = {buffer_.data(), kept + added};
}

void LineReader::skip_to(std::uint64_t from) {
  if (from <= offset()) return;
  read_ = from - 1;
  file_.seek(read_);
  unread_ = {};
  refill();
  next();  // The rest of the line before, which may be only its end.
}

std::optional<std::string_view> LineReader::next() {
  std::size_t end = unread_.find(terminator_);
  for (; end == std::string_view::npos && !exhausted_; end = unread_.find(terminator_)) refill();
  if (unread_.empty()) return std::nullopt;
  unterminated_ = end == std::string_view::npos;
  const std::string_view line = unread_.substr(0, end);
  unread_.remove_prefix(unterminated_ ? line.size() : line.size() + 1);
  ++line_number_;
  return line;
}

}  // namespace drover
