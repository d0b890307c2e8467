// NumPy's .npy: a signature, a Python dictionary that describes the array, and its values.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/arrays/byte_source.h"
#include "drover/workers/data/arrays/copy_runs.h"

namespace drover {
namespace {

/// What follows 'key': in the dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t found = header.find(fmt::format("'{}':", key));
  return found == std::string_view::npos ? "" : trim(header.substr(found + key.size() + 3));
}

class NpyFile final : public ArrayFile {
 public:
  NpyFile(const std::string& name, std::unique_ptr<ByteSource> source)
      : ArrayFile(name), source_(std::move(source)) {
    const std::string header = read_header();
    describe(read_shape(value_of(header, "shape")), read_type(value_of(header, "descr")));
    const std::size_t row_bytes = row_size() * type().bytes;
    if (rows() > (source_->size() - start_) / row_bytes) refuse_cut();
    end_ = start_ + rows() * row_bytes;
    if (!source_->compressed()) require_end();

    const bool by_columns = value_of(header, "fortran_order").starts_with("True") && row_size() > 1;
    // A column is read a page at a time, unless so many rows would be much of the array.
    constexpr std::size_t kPage = 4096;
    const std::size_t column_rows =
        source_->compressed() ? rows() : std::min(kPage / type().bytes, rows() / 32 + 1);
    set_layout({{rows(), row_size()},
                by_columns ? Extents{column_rows, 1} : Extents{1, row_size()},
                source_->compressed(),
                by_columns});
  }

  void read(const Extents& start, const Extents& extents, std::byte* into) override {
    const std::size_t bytes = type().bytes;
    if (!layout().fortran_order)
      return read_values(start[0] * row_size(), {into, extents[0] * row_size() * bytes});

    column_.resize(extents[0] * bytes);
    for (std::size_t j = 0; j < extents[1]; ++j) {
      read_values((start[1] + j) * rows() + start[0], column_);
      copy_runs(column_.data(), bytes, into + j * bytes, extents[1] * bytes, extents[0], bytes);
    }
  }

 private:
  std::string read_header() {
    std::array<char, 8> start{};
    std::array<std::uint8_t, 4> length{};
    const auto take = [&](auto values) {
      const std::size_t bytes = source_->read(start_, std::as_writable_bytes(values));
      start_ += bytes;
      return bytes == values.size();
    };
    take(std::span(start));
    if (std::string_view(start.data(), 6) != "\x93NUMPY")
      throw InputError(name(), "this is not a NumPy file");
    take(std::span(length).first(start[6] == 1 ? 2 : 4));
    std::string header(length[0] + 256 * length[1], '\0');
    if (length[2] + length[3] > 0 || !take(std::span(header)))
      throw InputError(name(), "its header is cut off or damaged; save it again");
    return header;
  }

  NumberType read_type(std::string_view text) const {
    if (text.size() > 4 && text[4] == '\'') {
      if (const std::optional<NumberType> found = NumberType::named(text.substr(1, 3)))
        return *found;
    }
    throw InputError(
        name(), fmt::format("it holds {}, not plain numbers; save it with astype(float), or as CSV",
                            quote(text.substr(0, text.find(',')))));
  }

  Extents read_shape(std::string_view tuple) const {
    Extents shape;
    for (const std::string& item :
         split(tuple.substr(0, tuple.find(')')).substr(tuple.starts_with('(') ? 1 : 0), ',')) {
      const std::int64_t extent = parse_integer(item.substr(0, item.find('L'))).value_or(-1);
      if (extent < 0 && !item.empty())
        throw InputError(name(), "its header is damaged; save it again");
      if (extent >= 0) shape.push_back(extent);
    }
    return shape;
  }

  void read_values(std::size_t first, std::span<std::byte> into) {
    const std::uint64_t offset = start_ + first * type().bytes;
    if (source_->read(offset, into) < into.size()) refuse_cut();
    if (offset + into.size() == end_) require_end();
  }

  void require_end() {
    std::array<std::byte, 1> extra{};
    if (source_->read(end_, extra) > 0)
      throw InputError(name(), "the file is longer than its header says; save one array in it");
  }

  [[noreturn]] void refuse_cut() const {
    throw InputError(name(), "the file is cut off; save or fetch it again");
  }

  std::unique_ptr<ByteSource> source_;
  std::uint64_t start_ = 0;  // Of the values.
  std::uint64_t end_ = 0;
  std::vector<std::byte> column_;
};

}  // namespace

std::unique_ptr<ArrayFile> open_npy(const std::string& name) {
  const std::string path = file_of(name);
  std::unique_ptr<ByteSource> source = open_bytes(path);
  std::array<char, 2> start{};
  source->read(0, std::as_writable_bytes(std::span(start)));
  if (start == std::array{'P', 'K'}) {
    if (source->compressed())
      throw InputError(path, "this is a gzipped zip archive; unpack it once with gunzip");
    source = open_npz_member(path, member_of(name));
  } else if (path != name) {
    throw InputError(name, "a .npy file holds only one array; leave out the name after the colon");
  }
  return std::make_unique<NpyFile>(name, std::move(source));
}

}  // namespace drover
