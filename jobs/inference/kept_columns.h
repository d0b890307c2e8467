#pragma once

#include <functional>
#include <string>
#include <vector>

#include "drover/workers/data/readers/source.h"

namespace drover {

/// Columns of the data that are copied beside its predictions, as text.
class KeptColumns {
 public:
  /// `source` is the first file.
  KeptColumns(const std::vector<std::string>& asked, const Source& source);

  const std::vector<std::string>& names() const { return names_; }
  /// Visits those cells of the share's rows, in order.
  void read(const Source& source, Split split, const Share& share,
            const std::function<void(std::string_view)>& visit) const;

 private:
  std::vector<std::string> asked_;
  std::vector<std::string> names_;
};

}  // namespace drover
