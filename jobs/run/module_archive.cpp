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
constexpr std::size_t kMostBytesCopied = std::size_t{1} << 28U;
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

ModuleArchive::ModuleArchive(Node& node, const RunPlan& plan, BufferSet& buffers)
    : node_(node),
      plan_(plan),
      buffers_(buffers),
      rpc_(node, {plan.config.stall_timeout, plan.config.timeout}, Channel::archive) {
  for (const ModuleEmbedding& each : plan.module.embeddings) {
    tables_.push_back({.model = {.factors = each.width, .bias = false, .has_linear_part = false},
                       .state_names = row_rules().at(each.optimizer).state});
  }
}

TableTransfer ModuleArchive::transfer_of(std::size_t table) {
  return {rpc_, plan_.sharding.ranks(), tables_[table], static_cast<std::uint32_t>(table)};
}

/// Each has a group that is laid out as the checkpoint of a table is.
void ModuleArchive::write_embeddings(const hdf5::Object& file, bool untrained) {
  if (tables_.empty()) return;
  const hdf5::Object all = file.create_group("embeddings");
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    const hdf5::Object group = all.create_group(plan_.module.embeddings[table].name);
    group.create_group("model");
    group.create_group("optimizer");
    TableTransfer transfer = transfer_of(table);
    transfer.write(group, untrained ? std::vector<wire::Measured>{{.clock = RowTime().clock}}
                                    : transfer.measure());
  }
}

void ModuleArchive::load_embeddings(const std::filesystem::path& checkpoint, Progress progress) {
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    TableTransfer transfer = transfer_of(table);
    std::size_t done = 0;
    TableChunk chunk;
    do {
      read_checkpoint(checkpoint, [&](const hdf5::Object& file) {
        chunk = read_table(file.open("embeddings").open(plan_.module.embeddings[table].name),
                           tables_[table], done, transfer.chunk_rows());
      });
      transfer.send(chunk, progress);
      puts_in_flight_ += plan_.sharding.shards();
      await_puts(0);
      done += chunk.keys.size();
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

void ModuleArchive::fetch_model(const Take& take) {
  std::vector<Piece> pieces = list_pieces(false);
  std::erase_if(pieces, [&](const Piece& piece) {
    if (piece.tensor->role != TensorRole::buffer) return false;
    const Range bytes = stretch_of(piece, 0).bytes;
    take(piece,
         buffers_.bytes().subspan(bytes.begin - plan_.module.buffer_bytes.begin, bytes.size()));
    return true;
  });
  fetch(pieces, take);
}

void ModuleArchive::write(const hdf5::Object& file, const Source& source, std::int64_t step) const {
  file.open("model").set("module", plan_.job_info.module);
  for (const std::string& name : plan_.state_names) file.open("optimizer").create_group(name);
  for (const ModuleTensor& tensor : plan_.module.tensors) {
    const std::size_t arrays =
        1 + (tensor.role == TensorRole::trained ? plan_.state_names.size() : 0);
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
    write_embeddings(file, true);
  };
}

bool ModuleArchive::streams() const {
  if (!tables_.empty()) return true;
  const std::size_t trained = plan_.module.floats * sizeof(float);  // A window has that twice.
  return plan_.module.window_bytes - trained + plan_.state_names.size() * trained >
         kMostBytesCopied;
}

ModelWriter ModuleArchive::take(Manifest& manifest) {
  if (!plan_.config.steps_locally()) {
    const std::size_t count = count_trained(plan_.module);
    node_.send(plan_.sharding.rank_of(0),
               wire::Fetch<Channel::server>{{0, true, {0, count * sizeof(std::int64_t)}}});
    const Message answer = receive();
    const std::span<const std::int64_t> steps = answer.payload.as<std::int64_t>(count);
    manifest.control[kTensorSteps] = {steps.begin(), steps.end()};
  }
  Source source = [this](const Take& take) { fetch_model(take); };
  if (!streams()) {
    const auto copy = std::make_shared<std::vector<std::pair<Piece, BufferSet::Bytes>>>();
    source([&](const Piece& piece, std::span<const std::byte> bytes) {
      copy->emplace_back(piece, BufferSet::Bytes(bytes.begin(), bytes.end()));
    });
    source = [copy](const Take& take) {
      for (const auto& [piece, bytes] : *copy) take(piece, bytes);
    };
  }
  return [this, source, step = manifest.progress.steps](const hdf5::Object& file) {
    write(file, source, step);
    write_embeddings(file, false);
  };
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
  std::vector<std::byte> bytes;
  for (const Piece& piece : list_pieces(false)) {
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
  load_embeddings(checkpoint, manifest.progress);
}

}  // namespace drover
