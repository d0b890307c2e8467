#pragma once

#include <memory>
#include <vector>

#include "drover/ps/server/table_store.h"

namespace drover {

namespace wire {

/// The payload is keys. Answered with Embeddings.
struct LookUp {
  static constexpr Kind kKind{Channel::server, 18};
  std::uint32_t table;
  Read read;
};

/// The payload is their rows.
struct Embeddings {
  static constexpr Kind kKind{Channel::embedding, 0};
  std::int64_t shard;
};

/// The payload is KeyedRows, which are part of the worker's next push.
struct EmbeddingGradient {
  static constexpr Kind kKind{Channel::server, 19};
  std::int64_t worker;
  std::uint32_t table;
};

}  // namespace wire

/// A dense store, and tables that take each step together with it.
class EmbeddingStore final : public Store {
 public:
  EmbeddingStore(Node& node, std::unique_ptr<Store> dense,
                 const std::vector<TableStore::Options>& tables, std::size_t workers);

  Progress progress() const override { return dense_->progress(); }
  void combine(std::span<const Term> terms) override;
  ExactSum squares() const override { return dense_->squares(); }
  void apply(double squared_norm, std::int64_t samples, std::int64_t staleness) override;
  void apply_slice(const wire::Slice& slice, const Payload& gradient) override {
    dense_->apply_slice(slice, gradient);
  }
  void count_step(const wire::Push& push) override;
  Payload read(const wire::ReturnAddress& address, const Payload& request,
               double staleness) override {
    return dense_->read(address, request, staleness);
  }
  void obey(const Message& message) override;

  TableStore& table(std::size_t number) { return *tables_.at(number).store; }

 private:
  struct Table {
    std::unique_ptr<TableStore> store;
    std::vector<std::vector<std::byte>> pending;  // By worker.
    std::vector<Payload> taken;                   // For the update in the making.
  };

  void combine_tables(std::span<const Term> terms);
  void apply_tables(std::int64_t samples);

  Node& node_;
  int shard_;
  std::unique_ptr<Store> dense_;
  std::vector<Table> tables_;
};

}  // namespace drover
