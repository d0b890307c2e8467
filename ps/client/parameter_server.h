#pragma once

#include <mpi.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "drover/core/error.h"
#include "drover/ps/client/table_spec.h"

namespace drover {

struct ServiceOptions {
  int servers = 1;             ///< The first ranks.
  double timeout = 120;        ///< Seconds that a call waits for a server,
  double idle_timeout = 3600;  ///< and that a server, or `close`, waits for any client.
  bool shared_memory = true;
};

/// Named tables on some ranks of a program's own communicator, for its other ranks to read and
/// change. It starts no thread, and uses MPI only inside its calls.
///
/// A wrong name or length throws an InputError at the caller, and changes nothing. Any other Error
/// means that a rank is lost, and the program should abort.
class ParameterServer {
 public:
  using Keys = std::span<const std::uint64_t>;

  /// Every rank of `communicator` calls it, with the same tables.
  ParameterServer(MPI_Comm communicator, std::vector<TableSpec> tables,
                  const ServiceOptions& options = {});
  ParameterServer(const ParameterServer&) = delete;
  ParameterServer& operator=(const ParameterServer&) = delete;
  /// Closes, unless an exception is on its way or MPI has ended.
  ~ParameterServer();

  bool is_server() const;
  /// On a server: answers calls until every client has closed.
  void serve();

  /// On a client: a communicator of the clients alone, until it closes.
  MPI_Comm clients() const;

  // For all of a dense table. Each returns once it is done. Others' calls may come between its
  // pieces, of 65,536 values each.
  void get(std::string_view table, std::span<float> values);
  void add(std::string_view table, std::span<const float> values);
  /// One step of the table's optimizer.
  void update(std::string_view table, std::span<const float> gradient);

  // Likewise for rows of a sparse table, one for each key. A repeated key counts each time.
  void get(std::string_view table, Keys keys, std::span<float> rows);
  void add(std::string_view table, Keys keys, std::span<const float> rows);
  void update(std::string_view table, Keys keys, std::span<const float> gradients);

  // For one client, while the others make no calls. Each server writes or reads its own part, so
  // all must see the file's folder. A file that cannot be used throws an InputError, and changes
  // nothing.
  /// Writes every table, with its optimizer's state.
  void save(const std::filesystem::path& file);
  /// Replaces every table by the one of its name there, which any number of servers may have saved.
  void load(const std::filesystem::path& file);

  /// On a client: waits for the others to close too.
  void close();

 private:
  class Rank;
  std::unique_ptr<Rank> rank_;
};

}  // namespace drover
