#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "drover/workers/data/dataset.h"

namespace drover {

/// Arrays get a little more than their part of the room, for rows differ in length.
inline constexpr double kRoomSlack = 1.02;

/// An array that doubled by itself could take three times the room, with its old copy. Here each
/// grows just before `coming` more bytes would fill it, and at the last straight to its part.
void grow_within(double room, Dataset& data, double coming = 0);

/// Gathers a worker's rows as they are read: in memory while they are within a budget, and in a
/// Spool once they are not.
class Collector {
 public:
  using Filter = std::function<bool(const Dataset& block, std::size_t row)>;

  /// `source` is for messages. The share must outlive it.
  Collector(std::string source, const Share& share);

  /// The bytes that a reader may pile up before it must add them.
  double room() const { return room_; }

  /// Whether such rows could join those so far.
  bool matches(const Dataset& rows) const;
  void add(Dataset rows);
  void add_those(const Dataset& rows, const Filter& wanted);

  Dataset finish() &&;

 private:
  void spill(bool all);

  std::string source_;
  const Share& share_;
  double room_;
  std::optional<Dataset> held_;
  std::shared_ptr<Spool> spool_;
  std::size_t spooled_rows_ = 0;
};

}  // namespace drover
