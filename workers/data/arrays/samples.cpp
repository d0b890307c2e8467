#include "drover/workers/data/arrays/samples.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

class ArrayRows final : public TableRows {
 public:
  explicit ArrayRows(LabelledArray array) : array_(std::move(array)) {
    if (array_.samples->row_size() >= kMostColumns) {
      throw InputError(array_.samples->name(),
                       fmt::format("a table may have at most {} columns; use LIBSVM",
                                   format_count(kMostColumns)));
    }
    cells_.resize(array_.samples->row_size() + (array_.labels ? 1 : 0));
  }

  std::size_t width() const override { return cells_.size(); }
  const std::vector<std::string>& names() const override { return no_names_; }
  bool ends_with_labels() const override { return array_.labels != nullptr; }
  std::string where() const override {
    return fmt::format("{}, row {}", array_.samples->name(), read_);
  }

  bool next() override {
    if (read_ == array_.samples->rows()) return false;
    ++read_;
    auto cell = cells_.begin();
    for (ArrayFile* file : {array_.samples.get(), array_.labels.get()}) {
      for (const double x : file != nullptr ? file->next_row() : std::span<const double>()) {
        *cell++ = std::isfinite(x) ? Cell{Cell::Is::number, x} : Cell{Cell::Is::missing};
      }
    }
    return true;
  }

  std::span<const Cell> cells() override { return cells_; }

 private:
  LabelledArray array_;
  std::vector<std::string> no_names_;
  std::vector<Cell> cells_;
  std::size_t read_ = 0;
};

/// PyTorch's order, as in (N, 3, 32, 32).
bool has_channels_first(const std::vector<std::size_t>& extents) {
  constexpr std::size_t kMostChannels = 4;
  return extents.size() == 4 && extents[1] <= kMostChannels && extents[3] > kMostChannels;
}

Shape shape_of(const ArrayFile& samples) {
  const std::vector<std::size_t>& n = samples.extents();
  if (n.size() <= 2) return {samples.row_size()};
  return has_channels_first(n) ? Shape{n[1], n[2], n[3], true}
                               : Shape{n.size() == 4 ? n[3] : 1, n[1], n[2], true};
}

}  // namespace

LabelledArray::LabelledArray(std::unique_ptr<ArrayFile> x, std::unique_ptr<ArrayFile> y)
    : samples(std::move(x)), labels(std::move(y)) {
  if (!labels) return;
  if (labels->row_size() != 1)
    throw InputError(
        labels->name(),
        "labels must be one number for each row; if they are one-hot, save their argmax");
  if (labels->rows() != samples->rows()) {
    throw InputError(
        labels->name(),
        fmt::format("it has {} labels, but {} has {} rows; use arrays of the same split",
                    labels->rows(), printable(samples->name()), samples->rows()));
  }
}

std::unique_ptr<TableRows> rows_of(LabelledArray array) {
  return std::make_unique<ArrayRows>(std::move(array));
}

Dataset read_images(const LabelledArray& array, const Share& share) {
  ArrayFile& samples = *array.samples;
  Dataset data{samples.holds_bytes() ? Storage::bytes : Storage::floats, shape_of(samples)};
  const std::size_t width = samples.row_size();
  const std::size_t mine = share.rows_of(samples.rows());
  share.require_room(samples.name(), mine,
                     static_cast<double>(mine) *
                         static_cast<double>(width * (samples.holds_bytes() ? 1 : sizeof(float))));
  const std::size_t channels = has_channels_first(samples.extents()) ? data.shape.channels : 1;

  for (std::size_t row = 0; row < samples.rows(); ++row) {
    throw_if_stopped(share.stop);
    const auto checked = [&](const ArrayFile& file, double x) {
      if (std::abs(x) <= std::numeric_limits<float>::max()) return x + 0.0;  // -0 is 0.
      throw InputError(
          file.name(),
          fmt::format("row {} holds {}, which is not finite as a 32-bit float; mend or remove it",
                      row + 1, x));
    };
    const std::span<const double> values = samples.next_row();
    const double label = array.labels ? checked(*array.labels, array.labels->next_row()[0]) : 0;
    if (!share.claims(row, label, data)) continue;
    data.labels.push_back(label);
    for (std::size_t pixel = 0; pixel < width / channels; ++pixel) {
      for (std::size_t at = pixel; at < width; at += width / channels) {
        samples.holds_bytes()
            ? data.bytes.push_back(static_cast<std::uint8_t>(values[at]))
            : data.values.push_back(static_cast<float>(checked(samples, values[at])));
      }
    }
    share.relieve(samples.name(), data);
  }
  return data;
}

}  // namespace drover
