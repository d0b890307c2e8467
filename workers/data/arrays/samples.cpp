#include "drover/workers/data/arrays/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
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

/// A share of the rows of both arrays.
class LabelledReader {
 public:
  LabelledReader(const LabelledArray& array, const Share& share)
      : labels_file_(array.labels.get()), samples_(*array.samples, share) {
    if (labels_file_ != nullptr) labels_.emplace(*array.labels, share);
  }

  /// As RowReader's.
  const std::byte* next() {
    const std::byte* label = labels_ ? labels_->next() : nullptr;
    if (label != nullptr) labels_file_->decode(label, {&label_, 1});
    return samples_.next();
  }
  double label() const { return label_; }

 private:
  const ArrayFile* labels_file_;
  RowReader samples_;
  std::optional<RowReader> labels_;
  double label_ = 0;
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
    if (array_.samples->row_size() >= kMostColumns) {
      throw InputError(array_.samples->name(),
                       fmt::format("a table may have at most {} columns; use LIBSVM",
                                   format_count(kMostColumns)));
    }
    require_room(*array_.samples, sizeof(float), share);
    numbers_.resize(array_.samples->row_size() + (array_.labels ? 1 : 0));
  }

  std::size_t width() const override { return numbers_.size(); }
  const std::vector<std::string>& names() const override { return no_names_; }
  bool ends_with_labels() const override { return array_.labels != nullptr; }
  std::string where() const override {
    return fmt::format("{}, row {}", array_.samples->name(), read_);
  }

  bool restrict_to(const Share& share) override {
    share_ = share;
    return true;
  }

  bool next() override {
    if (read_ == array_.samples->rows()) return false;
    if (read_++ == 0) reader_.emplace(array_, share_);
    if (const std::byte* stored = reader_.value().next()) {
      numbers_.back() = reader_.value().label();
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
  return extents.size() == 4 && extents[1] <= kMostChannels && extents[3] > kMostChannels;
}

Shape shape_of(const ArrayFile& samples) {
  const Extents& n = samples.extents();
  if (n.size() <= 2) return {samples.row_size()};
  return has_channels_first(n) ? Shape{n[1], n[2], n[3], true}
                               : Shape{n.size() == 4 ? n[3] : 1, n[1], n[2], true};
}

/// Appends stored rows to a Dataset, with their channels last.
class ImageDecoder {
 public:
  ImageDecoder(const ArrayFile& samples, const Share& share)
      : samples_(samples), share_(share), shape_(shape_of(samples)) {
    Extents n = samples.extents();
    n.resize(4, 1);
    steps_ = samples.layout().fortran_order ? std::array{std::size_t{1}, n[1], n[1] * n[2]}
                                            : std::array{n[2] * n[3], n[3], std::size_t{1}};
    if (has_channels_first(n)) std::rotate(steps_.begin(), steps_.begin() + 1, steps_.end());
    in_order_ = !shape_.is_image || (!samples.layout().fortran_order && !has_channels_first(n));
  }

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
    if (in_order_) {
      to.insert(to.end(), from, from + shape_.size());
      return;
    }
    to.resize(to.size() + shape_.size());
    To* next = &to[to.size() - shape_.size()];
    const auto [channels, height, width, is_image] = shape_;
    const auto [down, across, deep] = steps_;
    for (std::size_t y = 0; y < height; ++y, next += width * channels) {
      for (std::size_t c = 0; c < channels; ++c) {
        for (std::size_t x = 0; x < width; ++x)
          next[x * channels + c] = static_cast<To>(from[y * down + x * across + c * deep]);
      }
    }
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
  std::array<std::size_t, 3> steps_{};  // In a stored row: down, across, and to the next channel.
  bool in_order_;
  std::vector<double> numbers_;
};

}  // namespace

LabelledArray::LabelledArray(std::unique_ptr<ArrayFile> x, std::unique_ptr<ArrayFile> y)
    : samples(std::move(x)), labels(std::move(y)) {
  if (!labels || (labels->row_size() == 1 && labels->rows() == samples->rows())) return;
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
  if (labels->row_size() != 1)
    throw InputError(
        labels->name(),
        "labels must be one number for each row; if they are one-hot, save their argmax");
  throw InputError(labels->name(),
                   fmt::format("it has {} labels, but {} has {} rows; use arrays of the same split",
                               labels->rows(), printable(samples->name()), samples->rows()));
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
  Dataset data{pixels ? Storage::bytes : Storage::floats, shape_of(samples)};
  require_room(samples, pixels ? 1 : sizeof(float), share);
  share.reserve(share.rows_of(samples.rows()), data);

  const bool sees_all = share.dealer != nullptr || options.skip_unlabelled;
  LabelledReader reader(array, sees_all ? all_rows(share) : share);
  ImageDecoder decoder(samples, share);
  std::size_t skipped = 0;
  for (std::size_t row = 0; row < samples.rows(); ++row) {
    const std::byte* stored = reader.next();
    if (stored == nullptr) continue;
    const double label = reader.label() + 0.0;
    if (!std::isfinite(label) && options.skip_unlabelled) {
      if (share.owns(skipped++)) share.warn(kSkippedRows, 1);
      continue;
    }
    if (!std::isfinite(label)) {
      throw InputError(
          array.labels->name(),
          fmt::format("row {} has no label; fill it in, or add --skip-unlabelled", row + 1));
    }
    if (array.labels) ImageDecoder::require_finite(*array.labels, row, label);
    if (!share.claims(row - skipped, label, data)) continue;
    data.labels.push_back(label);
    decoder.append(stored, row, data);
    share.relieve(samples.name(), data);
  }
  return data;
}

}  // namespace drover
