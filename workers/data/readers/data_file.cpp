#include "drover/workers/data/readers/data_file.h"

#include <fmt/format.h>

#include <utility>

#include "drover/workers/data/parquet/parquet_rows.h"
#include "drover/workers/data/readers/globs.h"
#include "drover/workers/data/readers/idx.h"
#include "drover/workers/data/readers/idx_folder.h"
#include "drover/workers/data/readers/libsvm.h"
#include "drover/workers/data/tabular/columns.h"
#include "drover/workers/data/tabular/encoding.h"
#include "drover/workers/data/tabular/labelled_rows.h"
#include "drover/workers/data/tabular/text_rows.h"

namespace drover {
namespace {

std::unique_ptr<ArrayFile> open_array(const std::string& name, Format format,
                                      const TableOptions& options) {
  if (format == Format::npy) return open_npy(name);
  if (format == Format::hdf5) return open_hdf5_array(name, options.reader_version > 1);
  throw InputError(
      name,
      "labels and weights in a file of their own must be an array: a .npy file, FILE.npz:NAME or "
      "FILE.h5:/DATASET");
}

}  // namespace

DataFile::DataFile(const Source& source, std::string path, Split split)
    : source_(source),
      path_(std::move(path)),
      split_(split),
      format_(source.format ? *source.format : format_of(path_)) {
  if (!source.labels.empty() && !is_array() && format_ != Format::idx) {
    throw InputError(path_,
                     "only IDX data or an array takes a labels file; this data has its own labels");
  }
}

std::string DataFile::labels() const {
  if (!source_.labelled || source_.labels.empty()) return "";
  return beside(source_.labels);
}

std::string DataFile::beside(const std::string& pattern) const {
  return is_glob(source_.path) ? counterpart(path_, source_.path, pattern) : pattern;
}

LabelledArray DataFile::arrays() const {
  const std::string name = labels();
  return {open_array(path_, format_, source_.table),
          name.empty() ? nullptr : open_array(name, format_of(name), source_.table)};
}

bool DataFile::is_table(const Share& share) const {
  if (!is_array())
    return format_ == Format::csv || format_ == Format::tsv || format_ == Format::parquet;
  const std::unique_ptr<ArrayFile> array = open_array(path_, format_, source_.table);
  if (!drover::is_table(*array, source_.table)) return false;
  if (array->holds_bytes() && source_.table.bytes == TableOptions::Bytes::automatic) {
    share.warn(
        "the array's bytes are read as a table of numbers; if they are pixels, add --bytes pixels, "
        "which takes a quarter of the memory");
  }
  if (source_.labels.empty() && array->row_size() > array->rows()) {
    share.warn(
        "the array has more columns than rows; if it is transposed, as MATLAB and Julia save "
        "arrays, save it with a row for each sample");
  }
  return true;
}

std::optional<std::size_t> DataFile::known_rows() const {
  if (!is_array()) return std::nullopt;
  return open_array(path_, format_, source_.table)->rows();
}

std::unique_ptr<TableRows> DataFile::rows(const Share& share) const {
  if (is_array()) return rows_of(arrays(), share);
  if (format_ == Format::parquet) return open_parquet_rows(path_);
  if (!is_table())
    throw InputError(path_,
                     "it is not a table, as the other data is; check the path, or narrow the glob");
  return open_text_rows(path_, source_.table, share,
                        format_ == Format::tsv ? std::optional('\t') : std::nullopt);
}

Dataset DataFile::read(const Schema& schema, const Share& share, bool may_be_empty) const {
  if (source_.weights.empty() || !source_.labelled) return read_rows(schema, share, may_be_empty);
  const std::string name = beside(source_.weights);
  SampleWeights weights(name, read_column(*open_array(name, format_of(name), source_.table), share),
                        path_);
  Share weighted = share;
  weighted.weights = &weights;
  weighted.by_rows = true;
  Dataset data = read_rows(schema, weighted, may_be_empty);
  weights.finish(weighted);
  return data;
}

Dataset DataFile::read_rows(const Schema& schema, const Share& share, bool may_be_empty) const {
  if (schema.is_table()) {
    // A table of one column has no separator to know it by.
    const bool text = format_ == Format::libsvm && !source_.format && schema.columns.size() == 2;
    std::unique_ptr<TableRows> table =
        text ? open_text_rows(path_, source_.table, share) : rows(share);
    if (source_.labelled && source_.table.skip_unlabelled) {
      const Places places = match_columns(schema, *table, path_, true);
      table = only_labelled(std::move(table), places_of_labels(schema, places), share);
    }
    return encode_rows(*table, path_, schema, share, source_.labelled);
  }
  if (format_ == Format::libsvm || format_ == Format::weighted_libsvm ||
      format_ == Format::libffm || format_ == Format::vw)
    return read_libsvm(path_, share, may_be_empty, source_.labelled, format_);
  if (format_ == Format::idx) {
    return read_idx(path_,
                    !source_.labelled        ? ""
                    : source_.labels.empty() ? find_labels(path_, split_)
                                             : labels(),
                    share, source_.table.bytes != TableOptions::Bytes::numbers);
  }
  if (!is_array())
    throw InputError(path_,
                     "it is a table, but the training data was not; give it in the same format");
  if (source_.labelled && source_.labels.empty()) {
    throw InputError(
        path_,
        fmt::format("its samples need their labels; name them with {}",
                    split_ == Split::train ? "--labels" : "--test-labels or --validation-labels"));
  }
  return read_images(arrays(), source_.table, share);
}

}  // namespace drover
