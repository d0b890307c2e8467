#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drover/ps/client/table_part.h"

namespace drover::service {

using TableParts = std::vector<std::unique_ptr<TablePart>>;

/// The file that a ParameterServer's tables are saved to. Each server writes a part beside it, and
/// the file links to those. docs/library.md has the layout.
class SavedTables {
 public:
  SavedTables(const std::filesystem::path& file, std::span<const TableSpec> tables)
      : file_(absolute(file)), tables_(tables) {}

  const std::filesystem::path& file() const { return file_; }

  // For the client.

  /// Returns a path for each server's part.
  std::vector<std::filesystem::path> begin_parts(int servers) const;
  /// Replaces the file, and removes its old parts. `saved` is by server and table.
  void publish(const std::vector<std::filesystem::path>& parts,
               const std::vector<std::vector<Saved>>& saved) const;
  /// Throws unless the file is whole, and has these tables.
  void check() const;

  // For a server, which is number `server` of `servers`.

  /// Here the file is its part.
  std::vector<Saved> write_part(const TableParts& held) const;
  /// Reads its share of the parts.
  void verify_parts(int server, int servers) const;
  void load(const TableParts& held, int server, int servers) const;

 private:
  std::filesystem::path folder_of_parts() const { return file_.string() + ".parts"; }

  std::filesystem::path file_;
  std::span<const TableSpec> tables_;
};

}  // namespace drover::service
