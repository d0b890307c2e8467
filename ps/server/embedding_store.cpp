#include "drover/ps/server/embedding_store.h"

#include <utility>

namespace drover {

EmbeddingStore::EmbeddingStore(Node& node, std::unique_ptr<Store> dense,
                               const std::vector<TableStore::Options>& tables, std::size_t workers)
    : node_(node), shard_(tables.at(0).shard), dense_(std::move(dense)) {
  for (const TableStore::Options& options : tables)
    tables_.push_back({std::make_unique<TableStore>(node, options),
                       std::vector<std::vector<std::byte>>(workers)});
}

void EmbeddingStore::combine(std::span<const Term> terms) {
  dense_->combine(terms);
  combine_tables(terms);
}

void EmbeddingStore::apply(double squared_norm, std::int64_t samples, std::int64_t staleness) {
  dense_->apply(squared_norm, samples, staleness);
  apply_tables(samples);
}

void EmbeddingStore::count_step(const wire::Push& push) {
  dense_->count_step(push);
  const Payload none;
  const Term whole{push, none, 1};
  combine_tables({&whole, 1});
  apply_tables(push.samples);
}

void EmbeddingStore::combine_tables(std::span<const Term> terms) {
  for (Table& table : tables_) {
    table.taken.clear();
    table.taken.reserve(terms.size());
    std::vector<Term> own;
    for (const Term& term : terms) {
      const std::vector<std::byte> rows = std::exchange(table.pending.at(term.push.worker), {});
      own.push_back({term.push,
                     table.taken.emplace_back(node_.transport().copy_of(std::span(rows))),
                     term.share});
    }
    table.store->combine(own);
  }
}

void EmbeddingStore::apply_tables(std::int64_t samples) {
  for (Table& table : tables_) {
    table.store->apply(0, samples, 0);
    table.taken.clear();
  }
}

void EmbeddingStore::obey(const Message& message) {
  if (message.is<wire::LookUp>()) {
    const auto [table, read] = message.as<wire::LookUp>();
    node_.send(message.source, wire::Embeddings{shard_},
               tables_.at(table).store->read({.read = read}, message.payload, 0));
  } else if (message.is<wire::EmbeddingGradient>()) {
    const auto [worker, table] = message.as<wire::EmbeddingGradient>();
    const std::span<const std::byte> rows = message.payload.bytes();
    tables_.at(table).pending.at(worker).assign(rows.begin(), rows.end());
  } else if (message.is<wire::Import>()) {
    tables_.at(message.as<wire::Import>().table.number).store->import_rows(message);
    node_.send(message.source, wire::Transferred{});
  } else if (message.is<wire::BeginExport>()) {
    tables_.at(message.as<wire::BeginExport>().table.number).store->obey(message);
  } else if (message.is<wire::Export>()) {
    tables_.at(message.as<wire::Export>().table.number).store->obey(message);
  } else {
    dense_->obey(message);
  }
}

}  // namespace drover
