#include "drover/ps/client/parameter_server.h"

#include <fmt/format.h>

#include <exception>
#include <functional>
#include <optional>

#include "drover/core/arithmetic.h"
#include "drover/core/mpi.h"
#include "drover/core/registry.h"
#include "drover/optim/row_optimizer.h"
#include "drover/ps/client/caller.h"
#include "drover/ps/client/saved_tables.h"
#include "drover/ps/client/table_part.h"
#include "drover/ps/net/mpi_transport.h"

namespace drover {

using service::Caller;
using service::SavedTables;
using service::Verb;
using Action = service::UseFile::Action;

class ParameterServer::Rank {
 public:
  Rank(MPI_Comm communicator, std::vector<TableSpec> tables, const ServiceOptions& options)
      : options_(options), tables_(std::move(tables)) {
    agree(communicator);
    transport_ = make_mpi_transport(communicator, clock_,
                                    {.shared_memory = options.shared_memory,
                                     .timeout = options.timeout,
                                     .alone_in_mpi = false});
    mpi::check(MPI_Comm_split(communicator, is_server() ? MPI_UNDEFINED : 0, 0, &clients_));
    const std::span<std::byte> window =
        transport_->open_window(is_server() ? 0 : Caller::kSlots * Caller::kSlotBytes);
    if (!is_server())
      caller_.emplace(*transport_, clock_, window, options.servers, options.timeout);
  }

  bool is_server() const { return transport_->rank() < options_.servers; }
  bool may_close() const {
    return open_ && transport_->intact() && std::uncaught_exceptions() == exceptions_;
  }
  bool is_open() const { return open_; }

  MPI_Comm clients() const {
    require_client();
    return clients_;
  }

  void serve() {
    if (!is_server() || !open_)
      throw InputError("serve() is for a server, and only once; ask is_server()");
    service::TableParts parts;
    for (const TableSpec& spec : tables_)
      parts.push_back(service::make_table_part(spec, options_.servers, transport_->rank()));
    for (int working = transport_->size() - options_.servers; working > 0;) {
      const Message message = await("no client has called or closed");
      if (message.is<service::Goodbye>()) {
        --working;
        continue;
      }
      if (message.is<service::UseFile>()) {
        use_file(message, parts);
        continue;
      }
      const auto piece = message.as<service::Piece>();
      Payload answer = transport_->payload_for(piece.answer);
      parts.at(piece.table)->serve(piece, message.payload, answer);
      transport_->send(message.source,
                       Message::of(service::Done{piece.slot_number}, std::move(answer)));
    }
    for (int client = options_.servers; client < transport_->size(); ++client)
      transport_->send(client, Message::of(service::Goodbye{}));
    end();
  }

  void call(Verb verb, std::string_view name, std::optional<Keys> keys, std::span<const float> in,
            std::span<float> out) {
    require_client();
    const std::uint32_t number = numbers_.at(name);
    const TableSpec& spec = tables_[number];
    const auto refuse = [&](std::string_view problem) {
      throw InputError("the table " + quote(name), problem);
    };
    if (spec.sparse != keys.has_value())
      refuse(spec.sparse ? "it is sparse; give the keys of its rows"
                         : "it is dense, and has no keys");
    const std::size_t wanted = spec.size * (keys ? keys->size() : 1);
    if (in.size() + out.size() != wanted)
      refuse(fmt::format("the call needs {} values, and has {}", wanted, in.size() + out.size()));
    if (verb == Verb::update && !all_finite(in))
      refuse("the gradient is not finite, and was not applied");
    if (verb == Verb::add && derives_weights(spec.optimizer))
      refuse("ftrl works its weights out from its own state, so nothing can be added to them");
    keys ? caller_.value().sparse({verb, number, in, out}, *keys, spec.size)
         : caller_.value().dense({verb, number, in, out});
  }

  void save(const std::filesystem::path& path) {
    require_client();
    const SavedTables file(path, tables_);
    blame_file("cannot save to", path, [&] {
      const std::vector<std::filesystem::path> parts = file.begin_parts(options_.servers);
      std::vector<std::vector<service::Saved>> saved;
      for (const Payload& answer : ask_servers(Action::save, parts)) {
        const std::span<service::Saved> tables = answer.as<service::Saved>(tables_.size());
        saved.emplace_back(tables.begin(), tables.end());
      }
      file.publish(parts, saved);
    });
  }

  void load(const std::filesystem::path& path) {
    require_client();
    const SavedTables file(path, tables_);
    const std::vector same(options_.servers, file.file());
    blame_file("cannot load", path, [&] {
      file.check();
      ask_servers(Action::verify, same);
    });
    ask_servers(Action::load, same);
  }

  void close() {
    if (!open_) return;
    if (is_server()) return serve();
    for (int server = 0; server < options_.servers; ++server)
      transport_->send(server, Message::of(service::Goodbye{}));
    for (int server = 0; server < options_.servers; ++server)
      await("the other clients have not closed").as<service::Goodbye>();
    mpi::check(MPI_Comm_free(&clients_));
    end();
  }

 private:
  /// If any rank has a mistake, all throw, so that none is left waiting.
  void agree(MPI_Comm communicator) {
    mpi::Communicator all(communicator, options_.timeout);
    std::string mine = std::to_string(options_.servers);
    for (const TableSpec& spec : tables_)
      mine += fmt::format(" {} {} {} {} {}", spec.name, spec.size, spec.sparse, spec.optimizer,
                          spec.lr);
    const bool alike = all.all(all.broadcast(mine) == mine);
    all.free();
    if (!alike)
      throw InputError(
          "the ranks differ in their tables or their count of servers; give all the same");
    if (options_.servers < 1 || options_.servers >= all.size())
      throw InputError(fmt::format("{} cannot be {} and at least one client",
                                   counted(all.size(), "rank"),
                                   counted(options_.servers, "server")));
    for (std::uint32_t number = 0; number < tables_.size(); ++number) {
      service::check_table(tables_[number]);
      numbers_.add(tables_[number].name, number);
    }
  }

  static void blame_file(std::string_view what, const std::filesystem::path& path,
                         const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::lost_rank) throw;
      throw InputError(fmt::format("{} {}: {}", what, printable(path.string()), error.what()));
    }
  }

  /// Each gets its own path. Returns their answers.
  std::vector<Payload> ask_servers(Action action, const std::vector<std::filesystem::path>& paths) {
    for (int server = 0; server < options_.servers; ++server)
      transport_->send(server, Message::of(service::UseFile{action},
                                           transport_->copy_of(paths[server].string())));
    std::vector<Payload> answers(options_.servers);
    std::string failure;
    for (int left = options_.servers; left > 0; --left) {
      Message answer = await("a server has not been done with its file");
      if (answer.as<service::FileUsed>().failed)
        failure = transport_->describe(answer.source) + ": " + answer.payload.text();
      answers.at(answer.source) = std::move(answer.payload);
    }
    if (!failure.empty()) throw Error(failure);
    return answers;
  }

  void use_file(const Message& order, const service::TableParts& parts) {
    const SavedTables file(order.payload.text(), tables_);
    Message answer = Message::of(service::FileUsed{false});
    try {
      const Action action = order.as<service::UseFile>().action;
      if (action == Action::verify) file.verify_parts(transport_->rank(), options_.servers);
      if (action == Action::load) file.load(parts, transport_->rank(), options_.servers);
      if (action == Action::save) {
        const std::vector<service::Saved> saved = file.write_part(parts);
        answer.payload = transport_->copy_of(std::span(saved));
      }
    } catch (const Error& error) {
      answer = Message::of(service::FileUsed{true}, transport_->copy_of(error.what()));
    }
    transport_->send(order.source, std::move(answer));
  }

  void require_client() const {
    if (is_server() || !open_)
      throw InputError("only a client that has not closed can call; ask is_server()");
    if (!transport_->intact()) throw Error("a server was lost earlier", ErrorKind::lost_rank);
  }

  Message await(std::string_view otherwise) {
    std::optional<Message> message =
        service::await_message(*transport_, clock_, options_.idle_timeout);
    if (message) return std::move(*message);
    transport_->abandon(transport_->rank());
    throw Error(
        fmt::format("{}: {} for {:g} s; if they need longer, raise idle_timeout",
                    transport_->describe(transport_->rank()), otherwise, options_.idle_timeout),
        ErrorKind::lost_rank);
  }

  void end() {
    transport_->close();
    open_ = false;
  }

  ServiceOptions options_;
  std::vector<TableSpec> tables_;
  Registry<std::uint32_t> numbers_{"table", {}};
  SystemClock clock_;
  std::unique_ptr<Transport> transport_;
  MPI_Comm clients_ = MPI_COMM_NULL;
  std::optional<Caller> caller_;
  bool open_ = true;
  int exceptions_ = std::uncaught_exceptions();
};

ParameterServer::ParameterServer(MPI_Comm communicator, std::vector<TableSpec> tables,
                                 const ServiceOptions& options)
    : rank_(std::make_unique<Rank>(communicator, std::move(tables), options)) {}

ParameterServer::~ParameterServer() {
  int ended = 0;
  MPI_Finalized(&ended);
  // If that fails, a rank is lost, and the exception ends the program with its message.
  if (ended == 0 && rank_->may_close()) rank_->close();
  if (rank_->is_open()) [[maybe_unused]]
    const Rank* left_to_mpi = rank_.release();  // It may still use the buffers.
}

bool ParameterServer::is_server() const {
  return rank_->is_server();
}
void ParameterServer::serve() {
  rank_->serve();
}
MPI_Comm ParameterServer::clients() const {
  return rank_->clients();
}
void ParameterServer::save(const std::filesystem::path& file) {
  rank_->save(file);
}
void ParameterServer::load(const std::filesystem::path& file) {
  rank_->load(file);
}
void ParameterServer::close() {
  rank_->close();
}

void ParameterServer::get(std::string_view table, std::span<float> values) {
  rank_->call(Verb::get, table, {}, {}, values);
}

void ParameterServer::add(std::string_view table, std::span<const float> values) {
  rank_->call(Verb::add, table, {}, values, {});
}

void ParameterServer::update(std::string_view table, std::span<const float> gradient) {
  rank_->call(Verb::update, table, {}, gradient, {});
}

void ParameterServer::get(std::string_view table, Keys keys, std::span<float> rows) {
  rank_->call(Verb::get, table, keys, {}, rows);
}

void ParameterServer::add(std::string_view table, Keys keys, std::span<const float> rows) {
  rank_->call(Verb::add, table, keys, rows, {});
}

void ParameterServer::update(std::string_view table, Keys keys, std::span<const float> gradients) {
  rank_->call(Verb::update, table, keys, gradients, {});
}

}  // namespace drover
