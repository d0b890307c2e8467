#include "drover/workers/data/readers/image_file.h"

#include <Eigen/SparseCore>
#include <fmt/format.h>
#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <memory>
#include <sstream>

#include "drover/core/error.h"
#include "drover/workers/data/input_file.h"

namespace drover {
namespace {

/// With room for `stored` values in each pixel.
Image blank_image(std::size_t channels, std::size_t height, std::size_t width, std::size_t stored) {
  constexpr double kMostPixels = 1 << 28;
  if (height == 0 || width == 0 ||
      static_cast<double>(height) * static_cast<double>(width) > kMostPixels)
    throw Error("it has no pixels, or over 2^28");
  return {{channels, height, width, true}, std::vector<std::uint8_t>(height * width * stored)};
}

/// Drops each pixel's extra value, which `blend` may first apply to the others.
template <class Blend>
void drop_last_channel(Image& image, const Blend& blend) {
  const std::size_t channels = image.shape.channels;
  for (std::size_t pixel = 0; pixel < image.shape.height * image.shape.width; ++pixel) {
    const std::uint8_t* from = &image.pixels[pixel * (channels + 1)];
    for (std::size_t c = 0; c < channels; ++c)
      image.pixels[pixel * channels + c] = blend(from[c], from[channels]);
  }
  image.pixels.resize(image.shape.size());
}

Image decode_png(std::string_view file) {
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> release(&png, png_image_free);
  if (png_image_begin_read_from_memory(&png, file.data(), file.size()) == 0)
    throw Error(png.message);
  const std::size_t channels = (png.format & PNG_FORMAT_FLAG_COLOR) != 0 ? 3 : 1;
  Image image = blank_image(channels, png.height, png.width, channels + 1);
  image.had_16_bits = (png.format & PNG_FORMAT_FLAG_LINEAR) != 0;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  png.format = channels == 3 ? PNG_FORMAT_RGBA : PNG_FORMAT_GA;
  if (png_image_finish_read(&png, nullptr, image.pixels.data(), 0, nullptr) == 0)
    throw Error(png.message);
  drop_last_channel(image, [](int value, int /*alpha*/) { return value; });
  return image;
}

Image decode_jpeg(std::string_view file) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  const auto check = [&](int status) {
    if (status != 0) throw Error(tjGetErrorStr2(decoder.get()));
  };
  int width = 0, height = 0, sampling = 0, colours = 0;
  check(
      tjDecompressHeader3(decoder.get(), bytes, file.size(), &width, &height, &sampling, &colours));
  const TJPF format = colours == TJCS_GRAY                           ? TJPF_GRAY
                      : colours == TJCS_CMYK || colours == TJCS_YCCK ? TJPF_CMYK
                                                                     : TJPF_RGB;
  Image image = blank_image(format == TJPF_GRAY ? 1 : 3, height, width, tjPixelSize[format]);
  check(tjDecompress2(decoder.get(), bytes, file.size(), image.pixels.data(), width, 0, height,
                      format, 0));
  if (format == TJPF_CMYK)  // Its inks are stored inverted.
    drop_last_channel(image, [](int value, int black) { return value * black / 255; });
  return image;
}

Image decode_netpbm(std::string_view file) {
  std::istringstream header{std::string(file.substr(2, 1024))};
  const auto number = [&] {
    for (std::string comment; (header >> std::ws).peek() == '#';) std::getline(header, comment);
    std::size_t value = 0;
    header >> value;
    return value;
  };
  const std::size_t width = number(), height = number(), channels = file[1] == '5' ? 1 : 3;
  if (number() != 255) throw Error("its greatest value is not 255");
  Image image = blank_image(channels, height, width, channels);
  file.remove_prefix(std::min<std::size_t>(file.size(), 3 + header.tellg()));
  if (file.size() < image.pixels.size()) throw Error("it is cut off");
  std::copy_n(file.begin(), image.pixels.size(), image.pixels.begin());
  return image;
}

/// [to, from]: each new pixel is the mean of the old ones that it covers.
Eigen::SparseMatrix<float> coverage(std::int64_t from, std::int64_t to) {
  std::vector<Eigen::Triplet<float>> shares;
  for (std::int64_t i = 0; i < to; ++i) {
    for (std::int64_t j = i * from / to; j * to < (i + 1) * from; ++j) {
      const std::int64_t overlap =
          std::min((i + 1) * from, (j + 1) * to) - std::max(i * from, j * to);
      shares.emplace_back(i, j, static_cast<float>(overlap) / static_cast<float>(from));
    }
  }
  Eigen::SparseMatrix<float> matrix(to, from);
  matrix.setFromTriplets(shares.begin(), shares.end());
  return matrix;
}

using Bytes = Eigen::MatrixX<std::uint8_t>;
using Steps = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

/// One channel, as [width, height].
template <class Matrix, class Byte>
Eigen::Map<Matrix, 0, Steps> plane(Byte* pixels, const Shape& shape, std::size_t channel) {
  const auto n = [](std::size_t size) { return static_cast<Eigen::Index>(size); };
  return {pixels + channel, n(shape.width), n(shape.height),
          Steps(n(shape.width * shape.channels), n(shape.channels))};
}

}  // namespace

Image read_image(const std::string& path) {
  constexpr std::size_t kLargestFile = 1 << 30;
  std::vector<std::byte> bytes;
  InputFile input(path);
  input.append_to(bytes, std::min<std::size_t>(input.plain_size().value_or(0), kLargestFile));
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  try {
    if (file.starts_with("\x89PNG")) return decode_png(file);
    if (file.starts_with("\xff\xd8")) return decode_jpeg(file);
    if (file.starts_with("P5") || file.starts_with("P6")) return decode_netpbm(file);
    throw Error("it is no PNG or JPEG");
  } catch (const Error& error) {
    throw InputError(path, fmt::format("it cannot be read as an image ({}); replace or remove it",
                                       error.what()));
  }
}

void append_as(const Shape& shape, const Image& image, std::vector<std::uint8_t>& pixels) {
  if (shape == image.shape)
    return static_cast<void>(pixels.insert(pixels.end(), image.pixels.begin(), image.pixels.end()));
  pixels.resize(pixels.size() + shape.size());
  const auto from = [&](std::size_t channel) -> Eigen::MatrixXf {
    return plane<const Bytes>(image.pixels.data(), image.shape, channel % image.shape.channels)
        .cast<float>();
  };
  for (std::size_t channel = 0; channel < shape.channels; ++channel) {
    auto to = plane<Bytes>(&pixels[pixels.size() - shape.size()], shape, channel);
    Eigen::MatrixXf values = from(channel);
    if (image.shape.channels > shape.channels)
      values = 0.299F * values + 0.587F * from(1) + 0.114F * from(2);  // Luma.
    values = (values * coverage(values.cols(), to.cols()).transpose()).eval();
    values = (coverage(values.rows(), to.rows()) * values).eval();
    to = values.array().round().min(255).cast<std::uint8_t>();
  }
}

}  // namespace drover
