#include "drover/workers/data/arrays/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "drover/core/arithmetic.h"
#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/arrays/row_reader.h"
#include "drover/workers/data/tabular/labelled_rows.h"

namespace drover {
namespace {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

/// Where each of a row's values is stored, by its place in an array whose axes are those of the row
/// in that order. It is empty if they are stored so.
std::vector<std::size_t> offsets_of(const ArrayFile& file, const std::vector<std::size_t>& axes) {
  const Extents n(file.extents().begin() + 1, file.extents().end());
  std::vector<std::size_t> offsets{0};
  for (const std::size_t axis : axes) {
    const auto at = n.begin() + static_cast<std::ptrdiff_t>(axis);
    const std::size_t step = file.layout().fortran_order
                                 ? std::reduce(n.begin(), at, std::size_t{1}, std::multiplies())
                                 : std::reduce(at + 1, n.end(), std::size_t{1}, std::multiplies());
    for (const std::size_t offset : std::exchange(offsets, {})) {
      for (std::size_t i = 0; i < *at; ++i) offsets.push_back(offset + i * step);
    }
  }
  if (std::ranges::is_sorted(offsets)) offsets = {};
  return offsets;
}

std::vector<std::size_t> own_axes(const ArrayFile& file) {
  std::vector<std::size_t> axes(file.extents().size() - 1);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// A share of the rows of both arrays.
class LabelledReader {
 public:
  LabelledReader(const LabelledArray& array, const Share& share)
      : labels_file_(array.labels.get()),
        samples_(*array.samples, share),
        labels_(array.label_shape().size()) {
    if (labels_file_ == nullptr) return;
    label_rows_.emplace(*array.labels, share);
    offsets_ = offsets_of(*labels_file_, own_axes(*labels_file_));
  }

  /// As RowReader's.
  const std::byte* next() {
    if (const std::byte* stored = label_rows_ ? label_rows_->next() : nullptr) {
      labels_file_->decode(stored, labels_);
      if (!offsets_.empty()) stored_ = labels_;
      for (std::size_t i = 0; i < offsets_.size(); ++i) labels_[i] = stored_[offsets_[i]];
      for (double& label : labels_) label += 0.0;  // -0 is 0.
    }
    return samples_.next();
  }
  std::span<const double> labels() const { return labels_; }

 private:
  const ArrayFile* labels_file_;
  RowReader samples_;
  std::optional<RowReader> label_rows_;
  std::vector<std::size_t> offsets_;
  std::vector<double> labels_, stored_;
};

/// For a worker that must see every row.
Share all_rows(const Share& share) {
  return {.memory = share.memory, .stop = share.stop, .warnings = share.warnings};
}

void require_room(const ArrayFile& samples, std::size_t value_bytes, const Share& share) {
  const std::size_t mine = share.rows_of(samples.rows());
  share.require_room(
      samples.name(), mine,
      static_cast<double>(mine) *
          static_cast<double>(samples.row_size() * value_bytes + Dataset::kBytesPerRow));
}

class ArrayRows final : public TableRows {
 public:
  ArrayRows(LabelledArray array, const Share& share)
      : array_(std::move(array)), share_(all_rows(share)) {
    if (array_.samples->row_size() + array_.label_shape().size() > kMostColumns) {
      throw InputError(array_.samples->name(),
                       fmt::format("a table may have at most {} columns; use LIBSVM",
                                   format_count(kMostColumns)));
    }
    require_room(*array_.samples, sizeof(float), share);
    numbers_.resize(array_.samples->row_size() + (array_.labels ? array_.labels->row_size() : 0));
  }

  std::size_t width() const override { return numbers_.size(); }
  const std::vector<std::string>& names() const override { return no_names_; }
  std::optional<LabelShape> appended_labels() const override {
    return array_.labels ? std::optional(array_.label_shape()) : std::nullopt;
  }
  std::string where() const override {
    return fmt::format("{}, row {}", array_.samples->name(), read_);
  }

  void restrict_to(const Share& share) override { share_ = share; }

  bool next() override {
    if (read_ == array_.samples->rows()) return false;
    if (read_++ == 0) reader_.emplace(array_, share_);
    if (const std::byte* stored = reader_.value().next()) {
      if (array_.labels)
        std::ranges::copy(reader_.value().labels(), &numbers_[array_.samples->row_size()]);
      array_.samples->decode(stored, std::span(numbers_).first(array_.samples->row_size()));
      for (double& x : numbers_) x = std::isfinite(x) ? x : kMissing;
    }
    return true;
  }

  std::span<const double> numbers() override { return numbers_; }

  std::span<const Cell> cells() override {
    cells_.resize(width());
    std::ranges::transform(numbers_, cells_.begin(), [](double x) {
      return std::isnan(x) ? Cell{Cell::Is::missing} : Cell{Cell::Is::number, x};
    });
    return cells_;
  }

 private:
  LabelledArray array_;
  Share share_;
  std::optional<LabelledReader> reader_;
  std::vector<std::string> no_names_;
  std::vector<double> numbers_;
  std::vector<Cell> cells_;
  std::size_t read_ = 0;
};

/// PyTorch's order, as in (N, 3, 32, 32).
bool has_channels_first(const Extents& extents) {
  constexpr std::size_t kMostChannels = 4;
  return extents.size() >= 4 && extents[1] <= kMostChannels && extents.back() > kMostChannels;
}

/// A row's axes as an image has them: down, across, and then those of its channels. Each slice of a
/// volume is a channel, so that (C, D, H, W) is (C * D, H, W).
std::vector<std::size_t> image_axes(const ArrayFile& samples) {
  using Axes = std::vector<std::size_t>;
  const bool first = has_channels_first(samples.extents());
  if (samples.extents().size() == 5) return first ? Axes{2, 3, 0, 1} : Axes{1, 2, 3, 0};
  return first ? Axes{1, 2, 0} : own_axes(samples);
}

Shape shape_of(const ArrayFile& samples) {
  const Extents& n = samples.extents();
  if (n.size() <= 2) return {samples.row_size()};
  const std::vector<std::size_t> axes = image_axes(samples);
  const std::size_t height = n[axes[0] + 1];
  const std::size_t width = n[axes[1] + 1];
  return {samples.row_size() / (height * width), height, width, true};
}

/// Appends stored rows to a Dataset, with their channels last.
class ImageDecoder {
 public:
  ImageDecoder(const ArrayFile& samples, const Share& share)
      : samples_(samples),
        share_(share),
        shape_(shape_of(samples)),
        offsets_(offsets_of(samples, image_axes(samples))) {}

  void append(const std::byte* stored, std::size_t row, Dataset& data) {
    if (data.storage == Storage::bytes)
      return append_in_order(reinterpret_cast<const std::uint8_t*>(stored), data.bytes);
    numbers_.resize(shape_.size());
    samples_.decode(stored, numbers_);
    for (double& x : numbers_) x += 0.0;  // -0 is 0.
    append_in_order(numbers_.data(), data.values);
    const std::span<float> values = std::span(data.values).last(shape_.size());
    if (all_finite(values)) return;
    if (!samples_.packing().missing.empty()) fill_gaps(values);
    for (const float x : values) require_finite(samples_, row, x);
  }

  static void require_finite(const ArrayFile& file, std::size_t row, double x) {
    if (std::abs(x) <= std::numeric_limits<float>::max()) return;
    throw InputError(
        file.name(),
        fmt::format("row {} holds {}, which is not finite as a 32-bit float; mend or remove it",
                    row + 1, x));
  }

 private:
  template <class From, class To>
  void append_in_order(const From* from, std::vector<To>& to) const {
    if (offsets_.empty()) {
      to.insert(to.end(), from, from + shape_.size());
      return;
    }
    to.resize(to.size() + shape_.size());
    To* next = &to[to.size() - shape_.size()];
    for (const std::size_t offset : offsets_) *next++ = static_cast<To>(from[offset]);
  }

  /// With the mean of the same channel of the same image, which needs no other row.
  void fill_gaps(std::span<float> values) const {
    const std::size_t channels = shape_.is_image ? shape_.channels : 1;
    const std::int64_t gaps = std::ranges::count_if(values, [](float x) { return std::isnan(x); });
    for (std::size_t c = 0; c < channels; ++c) {
      double sum = 0;
      double count = 0;
      for (std::size_t i = c; i < values.size(); i += channels) {
        if (!std::isnan(values[i])) sum += values[i], ++count;
      }
      for (std::size_t i = c; i < values.size(); i += channels) {
        if (std::isnan(values[i]) && count > 0) values[i] = static_cast<float>(sum / count);
      }
    }
    share_.warn("missing values in images, each replaced by the mean of its image's channel", gaps);
  }

  const ArrayFile& samples_;
  const Share& share_;
  Shape shape_;
  std::vector<std::size_t> offsets_;
  std::vector<double> numbers_;
};

}  // namespace

LabelledArray::LabelledArray(std::unique_ptr<ArrayFile> x, std::unique_ptr<ArrayFile> y)
    : samples(std::move(x)), labels(std::move(y)) {
  if (!labels || labels->rows() == samples->rows()) return;
  const std::size_t count = labels->rows() * labels->row_size();
  if (labels->extents().back() == count && count > 1 && count == samples->extents().back() &&
      count != samples->rows()) {
    throw InputError(samples->name(),
                     fmt::format("its last dimension matches the {} labels, so it is transposed, "
                                 "as MATLAB and Julia save arrays; save both with a row for each "
                                 "sample",
                                 format_count(static_cast<std::int64_t>(count))));
  }
  if (labels->rows() == 1 && count == samples->rows())
    throw InputError(labels->name(),
                     "the labels are transposed, in one row; save them as a column");
  if (labels->extents().back() == samples->rows())
    throw InputError(labels->name(),
                     "the labels are transposed; save them with a row for each sample");
  throw InputError(
      labels->name(),
      fmt::format("it has {} {}labels, but {} has {} rows; use arrays of the same split",
                  labels->rows(), labels->row_size() > 1 ? "rows of " : "",
                  printable(samples->name()), samples->rows()));
}

LabelShape LabelledArray::label_shape() const {
  if (!labels || labels->row_size() == 1) return {};
  return {{labels->extents().begin() + 1, labels->extents().end()}};
}

std::vector<double> read_column(ArrayFile& array, const Share& share) {
  if (array.row_size() != 1)
    throw InputError(array.name(),
                     "it must have one number for each row; save it with the shape [N]");
  std::vector<double> values(array.rows());
  RowReader reader(array, all_rows(share));
  for (double& value : values) array.decode(reader.next(), {&value, 1});
  return values;
}

bool is_table(const ArrayFile& samples, const TableOptions& options) {
  const bool pixels = options.bytes == TableOptions::Bytes::automatic
                          ? options.reader_version < 2
                          : options.bytes == TableOptions::Bytes::pixels;
  return samples.extents().size() <= 2 && !(samples.holds_bytes() && pixels);
}

std::unique_ptr<TableRows> rows_of(LabelledArray array, const Share& share) {
  return std::make_unique<ArrayRows>(std::move(array), share);
}

Dataset read_images(const LabelledArray& array, const TableOptions& options, const Share& share) {
  const ArrayFile& samples = *array.samples;
  const bool pixels = samples.holds_bytes() && options.bytes != TableOptions::Bytes::numbers;
  Dataset data{pixels ? Storage::bytes : Storage::floats, shape_of(samples), array.label_shape()};
  require_room(samples, pixels ? 1 : sizeof(float), share);
  share.reserve(share.rows_of(samples.rows()), data);

  const bool sees_all = share.dealer != nullptr || options.skip_unlabelled;
  LabelledReader reader(array, sees_all ? all_rows(share) : share);
  ImageDecoder decoder(samples, share);
  std::size_t skipped = 0;
  for (std::size_t row = 0; row < samples.rows(); ++row) {
    const std::byte* stored = reader.next();
    if (stored == nullptr) continue;
    const std::span<const double> labels = reader.labels();
    const bool labelled = std::ranges::all_of(labels, [](double x) { return std::isfinite(x); });
    if (!labelled && options.skip_unlabelled) {
      if (share.owns(skipped++)) share.warn(kSkippedRows, 1);
      continue;
    }
    if (!labelled) {
      throw InputError(
          array.labels->name(),
          fmt::format("row {} has no label; fill it in, or add --skip-unlabelled", row + 1));
    }
    for (const double label : labels)
      ImageDecoder::require_finite(array.labels ? *array.labels : samples, row, label);
    if (!share.claims(row - skipped, main_label(labels), data)) continue;
    data.labels.insert(data.labels.end(), labels.begin(), labels.end());
    decoder.append(stored, row, data);
    share.relieve(samples.name(), data);
  }
  return data;
}

}  // namespace drover
