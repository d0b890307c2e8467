#include "drover/jobs/run/module_archive.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "drover/jobs/checkpoint/sameness.h"

namespace drover {
namespace {

using TensorRole = ModuleTensor::Role;

constexpr std::size_t kPieceValues = 1 << 20;
constexpr std::size_t kPiecesInFlight = 16;
constexpr double kMostBytesCopied = 1 << 28;
constexpr const char* kTensorSteps = "tensor_steps";  // In Manifest::control.

/// Calls visit(T()), with the type of a tensor's values.
template <class Visit>
void with_type(const ModuleTensor& tensor, const Visit& visit) {
  using Type = ModuleTensor::Type;
  if (tensor.type == Type::float32) return visit(float());
  if (tensor.type == Type::float64) return visit(double());
  visit(std::int64_t());
}

std::size_t count_trained(const Module& module) {
  return std::ranges::count(module.tensors, TensorRole::trained, &ModuleTensor::role);
}

}  // namespace

ModuleArchive::ModuleArchive(Node& node, const RunPlan& plan, BufferSet& buffers, Console& console)
    : node_(node),
      plan_(plan),
      buffers_(buffers),
      rpc_(node, {plan.config.stall_timeout, plan.config.timeout}, Channel::archive),
      parts_(rpc_, plan.sharded_model(), plan.config, console),
      tables_(parts_.model().tables) {}

TableTransfer ModuleArchive::transfer_of(std::size_t table) {
  return {rpc_, plan_.sharding.ranks(), tables_[table].layout, static_cast<std::uint32_t>(table)};
}

/// Each has a group that is laid out as the checkpoint of a table is.
void ModuleArchive::create_embedding_groups(const hdf5::Object& file) const {
  if (!tables_.empty()) file.create_group("embeddings");
  for (const ShardedModel::Table& table : tables_)
    file.create_group(table.group).create_group("model");
}

void ModuleArchive::load_embeddings(const std::filesystem::path& checkpoint, Progress progress) {
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    TableTransfer transfer = transfer_of(table);
    TableReader reader(tables_[table].layout);
    TableChunk chunk;
    do {
      read_checkpoint(checkpoint, [&](const hdf5::Object& file) {
        chunk = reader.next(file.open(tables_[table].group));
      });
      transfer.send(chunk, progress);
      puts_in_flight_ += plan_.sharding.shards();
      await_puts(0);
    } while (!chunk.keys.empty());
  }
}

void ModuleArchive::require_same_module(const std::filesystem::path& checkpoint,
                                        const RunPlan& plan) {
  std::string stored;
  read_checkpoint(checkpoint, [&](const hdf5::Object& file) {
    stored = file.open("model").get<std::string>("module");
  });
  if (const auto difference = Module(stored).difference(plan.module))
    Sameness(plan.config.out).require("model", "one with " + difference->first, difference->second);
}

/// A new run's trained tensors are in the window too, and its optimizer has no state yet.
std::vector<ModuleArchive::Piece> ModuleArchive::list_pieces(bool from_window) const {
  std::vector<Piece> pieces;
  const auto cut = [&](Piece piece) {
    for (const Range whole = piece.values; piece.values.begin < whole.end;
         piece.values.begin = piece.values.end) {
      piece.values.end = std::min(whole.end, piece.values.begin + kPieceValues);
      pieces.push_back(piece);
    }
  };
  for (const ModuleTensor& tensor : plan_.module.tensors) {
    if (from_window || tensor.role != TensorRole::trained) {
      cut({&tensor, 0, {0, tensor.size()}, -1});
      continue;
    }
    const Range place = tensor.floats();
    for (int shard = 0; shard < plan_.sharding.shards(); ++shard) {
      const Range part = place.overlap(plan_.sharding.range_of(shard));
      for (std::size_t array = 0; array <= plan_.state_names.size(); ++array)
        cut({&tensor, array, {part.begin - place.begin, part.end - place.begin}, shard});
    }
  }
  return pieces;
}

wire::Stretch ModuleArchive::stretch_of(const Piece& piece, std::size_t number) const {
  const std::size_t item = piece.tensor->item_bytes();
  std::size_t first = piece.tensor->offset + piece.values.begin * item;
  if (piece.shard >= 0) {
    const Range shard = plan_.sharding.range_of(piece.shard);
    first = first - shard.begin * item + piece.array * shard.size() * item;
  }
  return {number, false, {first, first + piece.values.size() * item}};
}

std::string ModuleArchive::path_of(const ModuleTensor& tensor, std::size_t array) const {
  return array == 0 ? "model/" + tensor.name
                    : fmt::format("optimizer/{}/{}", plan_.state_names[array - 1], tensor.name);
}

Message ModuleArchive::receive() {
  return rpc_.receive([] { return "a piece of the model"; });
}

void ModuleArchive::fetch(const std::vector<Piece>& pieces, const Take& take) {
  for (std::size_t asked = 0, taken = 0; taken < pieces.size(); ++taken) {
    for (; asked < std::min(pieces.size(), taken + kPiecesInFlight); ++asked) {
      const Piece& piece = pieces[asked];
      if (piece.shard >= 0) {
        node_.send(plan_.sharding.rank_of(piece.shard),
                   wire::Fetch<Channel::server>{stretch_of(piece, asked)});
      } else {
        node_.send(plan_.leader_rank(0), wire::Fetch<Channel::window>{stretch_of(piece, asked)});
      }
    }
    const Message answer = receive();
    take(pieces.at(answer.as<wire::Transferred>().number), answer.payload.bytes());
  }
}

void ModuleArchive::fetch_model(std::vector<Piece> pieces, std::span<const std::byte> buffers,
                                const Take& take) {
  std::erase_if(pieces, [&](const Piece& piece) {
    if (piece.tensor->role != TensorRole::buffer) return false;
    const Range bytes = stretch_of(piece, 0).bytes;
    take(piece, buffers.subspan(bytes.begin - plan_.module.buffer_bytes.begin, bytes.size()));
    return true;
  });
  fetch(pieces, take);
}

/// With `has_trained`, the file already links to the trained tensors.
void ModuleArchive::write(const hdf5::Object& file, const Source& source, std::int64_t step,
                          bool has_trained) const {
  file.open("model").set("module", plan_.job_info.module);
  for (const std::string& name : plan_.state_names) {
    if (!file.open("optimizer").has(name)) file.open("optimizer").create_group(name);
  }
  for (const ModuleTensor& tensor : plan_.module.tensors) {
    const std::size_t arrays = tensor.role != TensorRole::trained ? 1
                               : has_trained                      ? 0
                                                                  : 1 + plan_.state_names.size();
    for (std::size_t array = 0; array < arrays; ++array)
      with_type(tensor, [&]<class T>(T) { file.create<T>(path_of(tensor, array), tensor.shape); });
    for (const std::string& alias : tensor.aliases) file.open("model").link(tensor.name, alias);
  }
  source([&](const Piece& piece, std::span<const std::byte> bytes) {
    with_type(*piece.tensor, [&]<class T>(T) {
      const std::span values(reinterpret_cast<const T*>(bytes.data()), piece.values.size());
      if constexpr (std::is_same_v<T, float>) {
        if (piece.tensor->role == TensorRole::trained) require_finite(values, step);
      }
      file.open(path_of(*piece.tensor, piece.array)).write_flat(piece.values.begin, values);
    });
  });
}

ModelWriter ModuleArchive::untrained() {
  return [this](const hdf5::Object& file) {
    write(
        file, [this](const Take& take) { fetch(list_pieces(true), take); },
        0);  // What is not written reads as 0.
    create_embedding_groups(file);
    for (const auto& [group, layout] : tables_)
      TableWriter(file.open(group), layout, 0, RowTime().clock).finish();
  };
}

bool ModuleArchive::can_hold() const {
  return tables_.empty() && plan_.dense_bytes() < kMostBytesCopied &&
         !ParallelCheckpoint::wanted(plan_.config, 0);
}

bool ModuleArchive::is_large() {
  double bytes = plan_.dense_bytes();
  for (std::size_t table = 0; table < tables_.size(); ++table)
    bytes += static_cast<double>(
        KeyedRows::bytes_for(transfer_of(table).count_rows(), tables_[table].layout.row_floats()));
  return ParallelCheckpoint::wanted(plan_.config, bytes);
}

ModuleArchive::Snapshot ModuleArchive::take(Manifest& manifest, bool may_build_on_last) {
  if (!plan_.config.steps_locally()) {
    const std::size_t count = count_trained(plan_.module);
    node_.send(plan_.sharding.rank_of(0),
               wire::Fetch<Channel::server>{{0, true, {0, count * sizeof(std::int64_t)}}});
    const Message answer = receive();
    const std::span<const std::int64_t> steps = answer.payload.as<std::int64_t>(count);
    manifest.control[kTensorSteps] = {steps.begin(), steps.end()};
  }
  if (is_large() && parts_.possible()) return {take_in_parts(manifest.progress, may_build_on_last)};
  return take_whole(manifest.progress.steps);
}

/// Frozen tensors never change, so they can be fetched while training goes on.
ModelWriter ModuleArchive::take_in_parts(Progress progress, bool only_changes) {
  std::vector<Piece> others = list_pieces(false);
  std::erase_if(others, [](const Piece& piece) { return piece.shard >= 0; });
  const Source source =
      [this, others, buffers = BufferSet::Bytes(buffers_.bytes().begin(), buffers_.bytes().end())](
          const Take& take) { fetch_model(others, buffers, take); };
  return [this, source, progress,
          parts = parts_.take(progress, only_changes)](const hdf5::Object& file) {
    create_embedding_groups(file);
    parts(file);
    write(file, source, progress.steps, true);
  };
}

ModuleArchive::Snapshot ModuleArchive::take_whole(std::int64_t step) {
  std::vector<std::vector<wire::Exporting>> snapshots;
  snapshots.reserve(tables_.size());
  for (std::size_t table = 0; table < tables_.size(); ++table)
    snapshots.push_back(transfer_of(table).take_snapshots());
  Source source = [this](const Take& take) {
    fetch_model(list_pieces(false), buffers_.bytes(), take);
  };
  const bool streams = plan_.dense_bytes() >= kMostBytesCopied;
  if (!streams) {
    const auto copy = std::make_shared<std::vector<std::pair<Piece, BufferSet::Bytes>>>();
    source([&](const Piece& piece, std::span<const std::byte> bytes) {
      copy->emplace_back(piece, BufferSet::Bytes(bytes.begin(), bytes.end()));
    });
    source = [copy](const Take& take) {
      for (const auto& [piece, bytes] : *copy) take(piece, bytes);
    };
  }
  const auto write_all = [this, source, snapshots, step](const hdf5::Object& file) {
    write(file, source, step);
    create_embedding_groups(file);
    for (std::size_t table = 0; table < tables_.size(); ++table)
      transfer_of(table).write(file.open(tables_[table].group), snapshots[table], step);
  };
  return {write_all, streams};
}

void ModuleArchive::await_puts(std::size_t most_in_flight) {
  for (; puts_in_flight_ > most_in_flight; --puts_in_flight_) receive().as<wire::Transferred>();
}

void ModuleArchive::put(const Piece& piece, std::span<const std::byte> bytes, Progress progress) {
  const wire::Stretch stretch = stretch_of(piece, 0);
  const auto send = [&](int rank, const auto& order) {
    await_puts(kPiecesInFlight);
    node_.send(rank, order, node_.transport().copy_of(bytes));
    ++puts_in_flight_;
  };
  if (piece.shard >= 0)
    return send(plan_.sharding.rank_of(piece.shard), wire::Put<Channel::server>{stretch, progress});
  if (piece.tensor->role == TensorRole::buffer)
    std::ranges::copy(bytes,
                      &buffers_.bytes()[stretch.bytes.begin - plan_.module.buffer_bytes.begin]);
  for (int group = 0; group < plan_.groups.size(); ++group)
    send(plan_.leader_rank(group), wire::Put<Channel::window>{stretch});
}

void ModuleArchive::load(const std::filesystem::path& checkpoint, const Manifest& manifest) {
  const bool in_parts = !manifest.parts.empty() && parts_.possible();
  if (in_parts) parts_.load(manifest.progress);
  std::vector<std::byte> bytes;
  for (const Piece& piece : list_pieces(false)) {
    if (in_parts && piece.shard >= 0) continue;
    bytes.resize(piece.values.size() * piece.tensor->item_bytes());
    // Only the reading is inside, where any failure is taken for damage.
    read_checkpoint(checkpoint, [&](const hdf5::Object& file) {
      with_type(*piece.tensor, [&]<class T>(T) {
        file.open(path_of(*piece.tensor, piece.array))
            .read_flat(piece.values.begin,
                       std::span(reinterpret_cast<T*>(bytes.data()), piece.values.size()));
      });
    });
    put(piece, bytes, manifest.progress);
  }
  // This also tells a shard that holds nothing of the progress.
  const auto stored = manifest.control.find(kTensorSteps);
  std::vector<std::int64_t> steps;
  if (stored != manifest.control.end()) steps.assign(stored->second.begin(), stored->second.end());
  for (const int rank : plan_.sharding.ranks()) {
    node_.send(rank,
               wire::Put<Channel::server>{{0, true, {0, std::span(steps).size_bytes()}},
                                          manifest.progress},
               node_.transport().copy_of(std::span(steps)));
    ++puts_in_flight_;
  }
  await_puts(0);
  if (!in_parts) load_embeddings(checkpoint, manifest.progress);
}

}  // namespace drover
