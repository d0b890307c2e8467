#pragma once

#include <cstdint>
#include <string>

#include "drover/core/registry.h"

namespace drover {

enum class Format : std::uint8_t {
  csv,
  tsv,
  libsvm,
  weighted_libsvm,
  idx,
  npy,
  hdf5,
  libffm,
  vw,
  parquet
};

const Registry<Format>& formats();

/// From a file's contents. Any table of text is csv, whatever its separator.
Format format_of(const std::string& name);

}  // namespace drover
