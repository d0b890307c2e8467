#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace drover {

enum class Side : std::uint8_t { train, validation, test };

/// Which rows of the training data are held out. A row's side follows from its place in its file,
/// so it does not depend on the workers, on any row's contents, or on the rows after it.
struct Holdout {
  double validation = 0;  ///< Shares of the rows.
  double test = 0;
  /// Goes by a hash of the encoded row instead, as the runs of format version 1 do.
  bool by_contents = false;
  std::string glob;        ///< The pattern, if the data is several files,
  std::uint64_t file = 0;  ///< and what tells this one from the others.

  bool operator==(const Holdout&) const = default;
  bool any() const { return validation > 0 || test > 0; }
  bool by_place() const { return any() && !by_contents; }

  /// For one of the data's files. Those of a glob go by their names below its own folder.
  Holdout in_file(std::string_view path) const;

  /// Of the row with that number. Every 20 rows give each side its share, to within one row.
  Side side_of(std::uint64_t row) const;
  /// Of a draw from [0, 1).
  Side side_at(double draw) const {
    return draw < validation ? Side::validation : draw >= 1 - test ? Side::test : Side::train;
  }
};

}  // namespace drover
