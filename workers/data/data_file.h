#pragma once

#include <memory>
#include <string>

#include "drover/workers/data/source.h"

namespace drover {

/// One of a source's files, in whatever format.
class DataFile {
 public:
  DataFile(const Source& source, std::string path, Split split);

  /// Whether it has columns to make a schema of.
  bool is_table() const;
  std::unique_ptr<TableRows> rows() const;
  Dataset read(const Schema& schema, const Share& share, bool may_be_empty) const;

 private:
  bool is_array() const { return format_ == Format::npy || format_ == Format::hdf5; }

  const Source& source_;
  std::string path_;
  Split split_;
  Format format_;
};

}  // namespace drover
