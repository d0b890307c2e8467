#pragma once

#include <memory>
#include <string>

#include "drover/workers/data/arrays/samples.h"
#include "drover/workers/data/readers/source.h"

namespace drover {

/// One of a source's files, in whatever format.
class DataFile {
 public:
  DataFile(const Source& source, std::string path, Split split);

  /// Whether it has columns to make a schema of. The share is warned of what that takes for
  /// granted.
  bool is_table(const Share& share = {}) const;
  std::unique_ptr<TableRows> rows(const Share& share) const;
  /// Their count, if that can be told without reading them.
  std::optional<std::size_t> known_rows() const;
  Dataset read(const Schema& schema, const Share& share, bool may_be_empty) const;

 private:
  bool is_array() const { return format_ == Format::npy || format_ == Format::hdf5; }
  /// The name of its labels, if they were named and are wanted.
  std::string labels() const;
  /// That of the file which goes with this one, among those that `pattern` names.
  std::string beside(const std::string& pattern) const;
  LabelledArray arrays() const;
  Dataset read_rows(const Schema& schema, const Share& share, bool may_be_empty) const;

  const Source& source_;
  std::string path_;
  Split split_;
  Format format_;
};

}  // namespace drover
