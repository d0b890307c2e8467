#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drover/workers/data/transcoder.h"

struct gzFile_s;

namespace drover {

/// A user's file, plain or gzip. Every problem is an InputError that names it.
class InputFile {
 public:
  /// How far gzip data may unpack: far beyond what real data does, and quick to pass for what is
  /// not.
  static constexpr double kMostGrowth = 900;
  static constexpr double kSizeOfAnyGrowth = 0x1p32;
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }
  /// Fills `into`, or as much of it as the file has left.
  std::size_t read(std::span<std::byte> into);
  /// A piece at a time, so that a header's claims cost no memory that the file does not back.
  /// Returns false if the file ends first.
  bool append_to(std::vector<std::byte>& buffer, std::size_t bytes);
  /// Its length, unless it is compressed. Only then is a seek quick.
  std::optional<std::uint64_t> plain_size() const;
  void seek(std::uint64_t offset);

 private:
  void check_growth() const;

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

/// The lines of a text file, however they end, as UTF-8 without a byte-order mark.
class LineReader {
 public:
  static constexpr std::size_t kBuffer = std::size_t{1} << 20U;
  static constexpr std::size_t kLongestLine = std::size_t{256} << 20U;

  explicit LineReader(std::string path);

  /// Valid until the next call.
  std::optional<std::string_view> next();
  std::optional<std::uint64_t> plain_size() const {
    return utf16_ ? std::nullopt : file_.plain_size();
  }
  /// Of the next line, in bytes.
  std::uint64_t offset() const { return read_ - unread_.size(); }
  /// Goes on to the first line that starts at `from` or later. Line numbers then mean nothing.
  void skip_to(std::uint64_t from);

  /// Of the line last returned, from 1.
  std::size_t line_number() const { return line_number_; }
  /// Whether that line ran into the end of the file.
  bool unterminated() const { return unterminated_; }

 private:
  void refill();
  std::size_t read(std::span<char> into);

  InputFile file_;
  std::optional<Transcoder> utf16_;
  std::string converted_;  // And not yet read.
  std::vector<char> buffer_;
  std::string_view unread_;
  std::uint64_t read_ = 0;
  char terminator_ = '\n';
  bool exhausted_ = false;
  bool unterminated_ = false;
  std::size_t line_number_ = 0;
};

}  // namespace drover
