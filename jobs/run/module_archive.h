#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/parallel_checkpoint.h"
#include "drover/jobs/checkpoint/table_transfer.h"
#include "drover/jobs/run/run_plan.h"
#include "drover/jobs/runtime/control_rpc.h"
#include "drover/workers/external/buffer_set.h"

namespace drover {

/// Moves a script's model between its checkpoint and the ranks that hold it, a few pieces at a
/// time, so that rank 0 needs no room for a large one. Make it on the service thread.
class ModuleArchive {
 public:
  /// `buffers` are the coordinator's.
  ModuleArchive(Node& node, const RunPlan& plan, BufferSet& buffers, Console& console);

  /// Refuses to resume a checkpoint of another module, and names the first difference.
  static void require_same_module(const std::filesystem::path& checkpoint, const RunPlan& plan);

  /// A new run's model, which lies in the first worker's window.
  ModelWriter untrained();
  /// Hands a checkpoint to the servers, and to every window.
  void load(const std::filesystem::path& checkpoint, const Manifest& manifest);

  struct Snapshot {
    ModelWriter write;
    /// If so, it was too large to copy: it is fetched as it is written, and training must wait.
    bool streams = false;
  };

  /// Whether rank 0 can hold a snapshot, so that it need not be written before the next is taken.
  bool can_hold() const;
  /// The model as it is, while no push is in flight. It adds each tensor's count of steps to the
  /// manifest. With `may_build_on_last`, embeddings in parts may be saved by their changes.
  Snapshot take(Manifest& manifest, bool may_build_on_last);

 private:
  /// Some of a tensor, in one array, that one rank holds.
  struct Piece {
    const ModuleTensor* tensor;
    std::size_t array;  // 0 for the weights, and then the optimizer's.
    Range values;
    int shard;  // Negative for one in a window.
  };
  using Take = std::function<void(const Piece& piece, std::span<const std::byte> bytes)>;
  using Source = std::function<void(const Take& take)>;

  std::vector<Piece> list_pieces(bool from_window) const;
  wire::Stretch stretch_of(const Piece& piece, std::size_t number) const;
  std::string path_of(const ModuleTensor& tensor, std::size_t array) const;
  void fetch(const std::vector<Piece>& pieces, const Take& take);
  void fetch_model(std::vector<Piece> pieces, std::span<const std::byte> buffers, const Take& take);
  bool is_large();
  Snapshot take_whole(std::int64_t step);
  ModelWriter take_in_parts(Progress progress, bool only_changes);
  void put(const Piece& piece, std::span<const std::byte> bytes, Progress progress);
  void await_puts(std::size_t most_in_flight);
  Message receive();
  void write(const hdf5::Object& file, const Source& source, std::int64_t step,
             bool has_trained = false) const;

  TableTransfer transfer_of(std::size_t table);
  void create_embedding_groups(const hdf5::Object& file) const;
  void load_embeddings(const std::filesystem::path& checkpoint, Progress progress);

  Node& node_;
  const RunPlan& plan_;
  BufferSet& buffers_;
  ControlRpc rpc_;
  ParallelCheckpoint parts_;
  const std::vector<ShardedModel::Table>& tables_;
  std::size_t puts_in_flight_ = 0;
};

}  // namespace drover
