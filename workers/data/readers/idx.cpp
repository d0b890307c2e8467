#include "drover/workers/data/readers/idx.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/input_file.h"

namespace drover {
namespace {

template <class Value, class Bits>
double from_big_endian(const std::byte* bytes) {
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < sizeof(Bits); ++i)
    bits = bits << 8U | std::to_integer<unsigned>(bytes[i]);
  return std::bit_cast<Value>(static_cast<Bits>(bits));
}

struct ElementType {
  std::byte code;
  std::size_t bytes;
  double (*decode)(const std::byte*);
};

constexpr std::array<ElementType, 6> kTypes{{
    {std::byte{0x08}, 1, from_big_endian<std::uint8_t, std::uint8_t>},
    {std::byte{0x09}, 1, from_big_endian<std::int8_t, std::uint8_t>},
    {std::byte{0x0b}, 2, from_big_endian<std::int16_t, std::uint16_t>},
    {std::byte{0x0c}, 4, from_big_endian<std::int32_t, std::uint32_t>},
    {std::byte{0x0d}, 4, from_big_endian<float, std::uint32_t>},
    {std::byte{0x0e}, 8, from_big_endian<double, std::uint64_t>},
}};

using Magic = std::array<std::byte, 4>;  // 0, 0, type, count of dimensions.

const ElementType* type_of(const Magic& magic) {
  if (magic[0] != std::byte{0} || magic[1] != std::byte{0}) return nullptr;
  for (const ElementType& type : kTypes) {
    if (type.code == magic[2]) return &type;
  }
  return nullptr;
}

/// An IDX file, a row at a time.
class IdxFile {
 public:
  explicit IdxFile(const std::string& path) : file_(path) {
    Magic magic{};
    const std::size_t got = file_.read(magic);
    if (got == 0) refuse("the file is empty");
    type_ = type_of(magic);
    if (type_ == nullptr) refuse("this is not an IDX file");
    if (got < magic.size()) refuse("the header is cut off; fetch the file again");
    read_extents(std::to_integer<std::size_t>(magic[3]));
  }

  std::size_t rows() const { return rows_; }
  const Shape& shape() const { return shape_; }
  bool holds_bytes() const { return type_ == kTypes.data(); }

  std::span<const std::byte> next_row() {
    row_.clear();
    if (!file_.append_to(row_, shape_.size() * type_->bytes)) {
      refuse(fmt::format("the file is cut off after {} of its {}; fetch it again",
                         format_count(static_cast<std::int64_t>(rows_read_)),
                         counted(static_cast<std::int64_t>(rows_), "row")));
    }
    ++rows_read_;
    return row_;
  }

  /// Of the row last read.
  double value(std::size_t index) const {
    const double number = type_->decode(&row_[index * type_->bytes]);
    if (!(std::abs(number) <= std::numeric_limits<float>::max())) {
      refuse(
          fmt::format("row {} holds {}, which is not finite as a 32-bit float; mend or remove it",
                      rows_read_, number));
    }
    return number + 0.0;  // -0 is 0.
  }

  /// Reading to the end also checks gzip's checksum.
  void finish() {
    std::array<std::byte, 1> extra{};
    if (file_.read(extra) > 0) refuse("the file is longer than its header says; write it again");
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw InputError(file_.path(), problem);
  }

 private:
  void read_extents(std::size_t count) {
    if (count < 1 || count > 4)
      refuse(fmt::format("IDX data needs 1 to 4 dimensions, not {}", count));
    std::array<double, 4> extents{1, 1, 1, 1};
    for (std::size_t i = 0; i < count; ++i) {
      std::array<std::byte, 4> bytes{};
      if (file_.read(bytes) < bytes.size()) refuse("the header is cut off; fetch the file again");
      extents.at(i) = from_big_endian<std::uint32_t, std::uint32_t>(bytes.data());
    }
    const double row_size = extents[1] * extents[2] * extents[3];
    if (extents[0] * row_size == 0) refuse("the file is empty but for its header");
    if (row_size > Shape::kMaxSize)
      refuse("the header is damaged: it claims rows of over 2^31 values");
    const auto extent = [&](std::size_t i) { return static_cast<std::size_t>(extents.at(i)); };
    rows_ = extent(0);
    shape_ = count < 3 ? Shape{extent(1)} : Shape{extent(3), extent(1), extent(2), true};
  }

  InputFile file_;
  const ElementType* type_ = nullptr;
  std::size_t rows_ = 0;
  Shape shape_;
  std::vector<std::byte> row_;
  std::size_t rows_read_ = 0;
};

}  // namespace

bool is_idx_file(const std::string& path) {
  Magic magic{};
  InputFile(path).read(magic);
  return type_of(magic) != nullptr;
}

Dataset read_idx(const std::string& samples_path, const std::string& labels_path,
                 const Share& share, bool bytes_are_pixels) {
  IdxFile samples(samples_path);
  std::optional<IdxFile> labels;
  if (!labels_path.empty()) labels.emplace(labels_path);
  if (labels && labels->shape().size() != 1)
    labels->refuse("a labels file must hold one value for each row");
  if (labels && labels->rows() != samples.rows()) {
    labels->refuse(fmt::format("it has {} labels, but {} has {} rows; use files of the same split",
                               labels->rows(), printable(samples_path), samples.rows()));
  }

  const bool pixels = samples.holds_bytes() && bytes_are_pixels;
  Dataset data{pixels ? Storage::bytes : Storage::floats, samples.shape()};
  const std::size_t rows = share.rows_of(samples.rows());
  const std::size_t width = data.shape.size();
  const double value_bytes = pixels ? 1 : sizeof(float);
  share.require_room(samples_path, rows, static_cast<double>(rows * width) * value_bytes);
  share.reserve(rows, data);

  for (std::size_t row = 0; row < samples.rows(); ++row) {
    throw_if_stopped(share.stop);
    const auto* raw = reinterpret_cast<const std::uint8_t*>(samples.next_row().data());
    if (labels) labels->next_row();
    const double label = labels ? labels->value(0) : 0;
    if (!share.claims(row, label, data)) continue;
    data.labels.push_back(label);
    if (pixels) {
      data.bytes.insert(data.bytes.end(), raw, raw + width);
    } else {
      for (std::size_t i = 0; i < width; ++i)
        data.values.push_back(static_cast<float>(samples.value(i)));
    }
    share.relieve(samples_path, data);
  }
  samples.finish();
  if (labels) labels->finish();
  return data;
}

}  // namespace drover
