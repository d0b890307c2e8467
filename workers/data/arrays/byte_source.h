#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "drover/core/immovable.h"

namespace drover {

/// The contents of a file, or of a member of an archive, unpacked. Every problem is an InputError.
class ByteSource : Immovable {
 public:
  /// No deflate stream unpacks to more times its size.
  static constexpr std::uint64_t kMostGrowth = 1032;

  virtual ~ByteSource() = default;

  /// If so, a read costs all the bytes since the last one, or since the start if it goes back.
  virtual bool compressed() const = 0;
  /// Its length or, if it is compressed, a bound on that.
  virtual std::uint64_t size() const = 0;
  /// Fills `into`, or as much of it as there is from `offset`. A compressed source's checksum is
  /// tested by a read that reaches past its end.
  virtual std::size_t read(std::uint64_t offset, std::span<std::byte> into) = 0;
};

/// Plain or gzip.
std::unique_ptr<ByteSource> open_bytes(const std::string& path);

/// The .npy file of one array in NumPy's zip archive. If it holds only one, that needs no name.
std::unique_ptr<ByteSource> open_npz_member(const std::string& path, const std::string& array);

}  // namespace drover
