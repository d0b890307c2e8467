#include "drover/workers/data/data_file.h"

#include <fmt/format.h>

#include <utility>

#include "drover/workers/data/arrays/samples.h"
#include "drover/workers/data/idx.h"
#include "drover/workers/data/idx_folder.h"
#include "drover/workers/data/libsvm.h"
#include "drover/workers/data/tabular/encoding.h"
#include "drover/workers/data/tabular/text_rows.h"

namespace drover {
namespace {

std::unique_ptr<ArrayFile> open_array(const std::string& name, Format format) {
  if (format == Format::npy) return open_npy(name);
  if (format == Format::hdf5) return open_hdf5_array(name);
  throw InputError(name,
                   "the labels of an array must be an array too: a .npy file, or FILE.h5:/DATASET");
}

LabelledArray open_arrays(const std::string& path, Format format, const Source& source) {
  const bool labelled = source.labelled && !source.labels.empty();
  return {open_array(path, format),
          labelled ? open_array(source.labels, format_of(source.labels)) : nullptr};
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

bool DataFile::is_table() const {
  return is_array() ? drover::is_table(*open_array(path_, format_))
                    : format_ == Format::csv || format_ == Format::tsv;
}

std::unique_ptr<TableRows> DataFile::rows() const {
  if (is_array()) return rows_of(open_arrays(path_, format_, source_));
  if (!is_table())
    throw InputError(path_,
                     "it is not a table, as the other data is; check the path, or narrow the glob");
  return open_text_rows(path_, source_.table,
                        format_ == Format::tsv ? std::optional('\t') : std::nullopt);
}

Dataset DataFile::read(const Schema& schema, const Share& share, bool may_be_empty) const {
  if (!schema.empty()) {
    // A table of one column has no separator to know it by.
    const bool text = format_ == Format::libsvm && !source_.format && schema.columns.size() == 2;
    return encode_rows(*(text ? open_text_rows(path_, source_.table) : rows()), path_, schema,
                       share, source_.labelled);
  }
  if (format_ == Format::libsvm) return read_libsvm(path_, share, may_be_empty, source_.labelled);
  if (format_ == Format::idx) {
    return read_idx(path_,
                    !source_.labelled        ? ""
                    : source_.labels.empty() ? find_labels(path_, split_)
                                             : source_.labels,
                    share);
  }
  if (!is_array())
    throw InputError(path_,
                     "it is a table, but the training data was not; give it in the same format");
  if (source_.labelled && source_.labels.empty()) {
    throw InputError(path_, fmt::format("its samples need their labels; name them with {}",
                                        split_ == Split::train ? "--labels" : "--test-labels"));
  }
  return read_images(open_arrays(path_, format_, source_), share);
}

}  // namespace drover
