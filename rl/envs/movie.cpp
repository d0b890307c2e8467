// The format is that of the W3C's PNG specification, third edition.
#include "drover/rl/envs/movie.h"

#include <zlib.h>

#include <algorithm>
#include <cmath>

#include "drover/core/error.h"
#include "drover/core/files.h"

namespace drover::rl {
namespace {

std::string big_endian(std::size_t value, int bytes = 4) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

std::string chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

std::string deflated(const Picture& picture) {
  const std::size_t row = picture.width * picture.channels;
  std::vector<Bytef> lines(picture.height *
                           (1 + row));  // Each begins with its filter: 0, for none.
  for (std::size_t y = 0; y < picture.height; ++y)
    std::copy_n(&picture.pixels[y * row], row, &lines[y * (1 + row) + 1]);

  uLongf size = compressBound(lines.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, lines.data(), lines.size()) !=
      Z_OK) {
    throw Error("a picture could not be compressed");
  }
  packed.resize(size);
  return packed;
}

}  // namespace

void Movie::add(const Picture& picture) {
  if (pictures_ == kMostPictures) return;
  const std::string size = big_endian(picture.width) + big_endian(picture.height);
  const std::string header =
      size + big_endian(8, 1) + big_endian(picture.channels == 3 ? 2 : 0, 1) + big_endian(0, 3);
  if (pictures_ > 0 && header != header_) throw Error("the environment's pictures differ in size");
  header_ = header;

  const auto milliseconds =
      static_cast<std::size_t>(std::clamp(std::round(1000 / rate_), 10.0, 10'000.0));
  chunks_ +=
      chunk("fcTL", big_endian(sequence_++) + size + big_endian(0) + big_endian(0) +
                        big_endian(milliseconds, 2) + big_endian(1000, 2) + big_endian(0, 2));
  chunks_ += pictures_++ == 0 ? chunk("IDAT", deflated(picture))
                              : chunk("fdAT", big_endian(sequence_++) + deflated(picture));
}

void Movie::write(const std::filesystem::path& path) const {
  replace_file(path, "\x89PNG\r\n\x1a\n" + chunk("IHDR", header_) +
                         chunk("acTL", big_endian(pictures_) + big_endian(0)) + chunks_ +
                         chunk("IEND", ""));
}

}  // namespace drover::rl
