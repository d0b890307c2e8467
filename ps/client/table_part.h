#pragma once

#include <memory>
#include <span>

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
};

/// Refuses a table that no server could keep.
void check_table(const TableSpec& spec);

std::unique_ptr<TablePart> make_table_part(const TableSpec& spec, int servers, int server);

}  // namespace drover::service
