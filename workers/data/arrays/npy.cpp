// NumPy's .npy: a signature, a Python dictionary that describes the array, and its values.
#include <Eigen/Core>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/input_file.h"

namespace drover {
namespace {

template <class Value>
double decode(const std::byte* bytes) {
  Value value;
  std::memcpy(static_cast<void*>(&value), bytes, sizeof value);
  return static_cast<double>(value);
}

struct NumberType {
  std::string_view code;
  std::size_t bytes;
  double (*decode)(const std::byte*);
};

template <class Value>
constexpr NumberType number_type(std::string_view code) {
  return {code, sizeof(Value), decode<Value>};
}

constexpr std::array kNumberTypes{
    number_type<std::uint8_t>("b1"),  number_type<std::uint8_t>("u1"),
    number_type<std::uint16_t>("u2"), number_type<std::uint32_t>("u4"),
    number_type<std::uint64_t>("u8"), number_type<std::int8_t>("i1"),
    number_type<std::int16_t>("i2"),  number_type<std::int32_t>("i4"),
    number_type<std::int64_t>("i8"),  number_type<Eigen::half>("f2"),
    number_type<float>("f4"),         number_type<double>("f8")};

/// What follows 'key': in the dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t found = header.find(fmt::format("'{}':", key));
  return found == std::string_view::npos ? "" : trim(header.substr(found + key.size() + 3));
}

class NpyFile final : public ArrayFile {
 public:
  explicit NpyFile(const std::string& path) : ArrayFile(path), file_(path) {
    const std::string header = read_header();
    const std::string_view type = value_of(header, "descr");
    const auto* found = std::ranges::find_if(kNumberTypes, [&](const NumberType& one) {
      return type.size() > 4 && type.substr(2, 2) == one.code && type[4] == '\'';
    });
    if (found == kNumberTypes.end()) {
      throw InputError(
          path, fmt::format("it holds {}, not plain numbers; save it with astype(float), or as CSV",
                            quote(type.substr(0, type.find(',')))));
    }
    type_ = *found;
    swapped_ = type[1] == (std::endian::native == std::endian::little ? '>' : '<');
    describe(read_shape(value_of(header, "shape")), type_.code == "u1");
    by_columns_ = value_of(header, "fortran_order").starts_with("True") && extents().size() > 1;
  }

  std::span<const double> next_row() override {
    if (!by_columns_ || next_ == 0) fill(row_size(), by_columns_ ? rows() : 1);
    row_.resize(row_size());
    for (std::size_t i = 0; i < row_.size(); ++i)
      row_[i] = type_.decode(&raw_[(by_columns_ ? place_by_columns(i) : i) * type_.bytes]);
    std::array<std::byte, 1> extra{};
    if (++next_ == rows() && file_.read(extra) > 0)
      throw InputError(name(), "the file is longer than its header says; save one array in it");
    return row_;
  }

 private:
  std::string read_header() {
    std::array<char, 8> start{};
    std::array<std::uint8_t, 4> length{};
    file_.read(std::as_writable_bytes(std::span(start)));
    if (std::string_view(start.data(), 6) != "\x93NUMPY")
      throw InputError(name(), "this is not a NumPy file");
    file_.read(std::as_writable_bytes(std::span(length).first(start[6] == 1 ? 2 : 4)));
    std::string header(length[0] + 256 * length[1], '\0');
    if (length[2] + length[3] > 0 ||
        file_.read(std::as_writable_bytes(std::span(header))) < header.size()) {
      throw InputError(name(), "its header is cut off or damaged; save it again");
    }
    return header;
  }

  std::vector<std::size_t> read_shape(std::string_view tuple) const {
    std::vector<std::size_t> shape;
    for (const std::string& item :
         split(tuple.substr(0, tuple.find(')')).substr(tuple.starts_with('(') ? 1 : 0), ',')) {
      const std::int64_t extent = parse_integer(item.substr(0, item.find('L'))).value_or(-1);
      if (extent < 0 && !item.empty())
        throw InputError(name(), "its header is damaged; save it again");
      if (extent >= 0) shape.push_back(extent);
    }
    return shape;
  }

  void fill(std::size_t values, std::size_t times) {
    raw_.clear();
    for (std::size_t time = 0; time < times; ++time) {
      if (!file_.append_to(raw_, values * type_.bytes))
        throw InputError(name(), "the file is cut off; save or fetch it again");
    }
    for (std::size_t at = 0; swapped_ && at < raw_.size(); at += type_.bytes)
      std::ranges::reverse(std::span(raw_).subspan(at, type_.bytes));
  }

  /// In Fortran's order the first index is the fastest, so the whole array is in `raw_`.
  std::size_t place_by_columns(std::size_t within_row) const {
    std::size_t place = 0;
    for (std::size_t axis = extents().size(); --axis > 0; within_row /= extents()[axis]) {
      place = place * extents()[axis] + within_row % extents()[axis];
    }
    return place * rows() + next_;
  }

  InputFile file_;
  NumberType type_{};
  bool swapped_ = false;
  bool by_columns_ = false;
  std::size_t next_ = 0;
  std::vector<std::byte> raw_;
  std::vector<double> row_;
};

}  // namespace

std::unique_ptr<ArrayFile> open_npy(const std::string& path) {
  return std::make_unique<NpyFile>(path);
}

}  // namespace drover
