#pragma once

#include <cstddef>
#include <string>
#include <utility>

namespace drover {

/// A table of floats, all 0 at first.
struct TableSpec {
  std::string name;
  std::size_t size = 0;  ///< Of all of a dense table, or of a sparse one's row.
  bool sparse = false;
  std::string optimizer;  ///< What `update` applies.
  double lr = 0;

  static TableSpec dense(std::string name, std::size_t size, std::string optimizer = "sgd",
                         double lr = 0.01) {
    return {std::move(name), size, false, std::move(optimizer), lr};
  }

  /// A row of `width` for any 64-bit key.
  static TableSpec keyed(std::string name, std::size_t width, std::string optimizer = "sgd",
                         double lr = 0.01) {
    return {std::move(name), width, true, std::move(optimizer), lr};
  }
};

}  // namespace drover
