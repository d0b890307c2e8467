// What rank 0 and the servers say to one another about a checkpoint in parts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "drover/ps/net/protocol.h"

namespace drover {

/// The file with a shard's dense arrays, or with its rows of a table. `stem` is the whole set's.
inline std::string name_of_part(const std::string& stem, int shard,
                                std::optional<std::size_t> table = std::nullopt) {
  return stem + "-server-" + std::to_string(shard) +
         (table ? "-table-" + std::to_string(*table) : "") + ".h5";
}

namespace wire {

// Each of these is answered with PartDone.

/// The payload is a run folder. The answer's is the job that holds it, as the server sees it.
struct FindFolder {
  static constexpr Kind kKind{Channel::parts, 0};
};

/// The answer's payload is the KeyedRows of the first table's DenseCopy.
struct TakeSnapshot {
  static constexpr Kind kKind{Channel::parts, 1};
  Boolean only_changes;  ///< If a table finds that worthwhile.
};

/// The payload is the stem of the files' paths. The answer's is an Exporting for each table.
struct WriteParts {
  static constexpr Kind kKind{Channel::parts, 2};
};

/// The payload is the path of a checkpoint.
struct ReadParts {
  static constexpr Kind kKind{Channel::parts, 3};
  Progress progress;
};

struct PartDone {
  static constexpr Kind kKind{Channel::archive, 3};
  enum class Fault : std::uint8_t { none, disk, contents };

  std::int64_t shard;
  Progress progress;
  Fault fault = Fault::none;  ///< If there is one, the payload describes it.
};

}  // namespace wire
}  // namespace drover
