#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drover/core/hdf5.h"
#include "drover/core/immovable.h"
#include "drover/ps/client/calls.h"
#include "drover/ps/client/table_spec.h"

namespace drover::service {

/// One server's part of one table.
class TablePart : Immovable {
 public:
  virtual ~TablePart() = default;

  /// `answer` is empty unless the verb is get.
  virtual void serve(const Piece& piece, const Payload& request, const Payload& answer) = 0;

  /// Writes its datasets, which `datasets_of` names.
  virtual Saved save(const hdf5::Object& group) = 0;
  /// Replaces all that it holds by its share of the whole table's datasets.
  virtual void load(const hdf5::Object& group, std::int64_t steps) = 0;
};

/// A saved table's floats: its values, and then each array of its optimizer. A sparse one also has
/// `keys`.
std::vector<std::string> datasets_of(const TableSpec& spec);

/// Refuses a table that no server could keep.
void check_table(const TableSpec& spec);

std::unique_ptr<TablePart> make_table_part(const TableSpec& spec, int servers, int server);

}  // namespace drover::service
