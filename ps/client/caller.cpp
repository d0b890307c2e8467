#include "drover/ps/client/caller.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drover::service {
namespace {

template <class T>
std::span<T> view(std::span<std::byte> memory, std::size_t count) {
  return {reinterpret_cast<T*>(memory.data()), count};
}

}  // namespace

void Caller::dense(const Call& call) {
  const std::size_t size = std::max(call.in.size(), call.out.size());
  const int servers = static_cast<int>(routes_.size());
  // Each server gets a piece in turn, so that all of them work at once.
  for (std::size_t first = 0; first < part_of_table(size, servers, 0).size();
       first += kPieceFloats) {
    for (int server = 0; server < servers; ++server) {
      const Range part = part_of_table(size, servers, server);
      const Range range = part.overlap({part.begin + first, part.begin + first + kPieceFloats});
      if (range.size() == 0) continue;
      const std::uint32_t slot = free_slot();
      const std::span<float> values = view<float>(memory_of(slot), range.size());
      if (call.verb == Verb::get) {
        lend({call.verb, call.table, slot, first}, {}, {server, values, range.of(call.out)});
      } else {
        std::ranges::copy(range.of(call.in), values.begin());
        lend({call.verb, call.table, slot, first}, std::as_writable_bytes(values), {server});
      }
    }
  }
  take_back_all();
}

void Caller::sparse(const Call& call, std::span<const Key> keys, std::size_t width) {
  for (std::vector<std::size_t>& route : routes_) route.clear();
  for (std::size_t i = 0; i < keys.size(); ++i)
    routes_[shard_of_key(keys[i], routes_.size())].push_back(i);
  const std::size_t most = kSlotBytes / KeyedRows::bytes_for(1, width);
  for (std::size_t first = 0, left = keys.size(); left > 0; first += most) {
    for (int server = 0; server < std::ssize(routes_); ++server) {
      const std::span<const std::size_t> rows = Range{0, routes_[server].size()}
                                                    .overlap({first, first + most})
                                                    .of(std::span(routes_[server]));
      if (rows.empty()) continue;
      left -= rows.size();
      const std::uint32_t slot = free_slot();
      const std::span<std::byte> memory =
          memory_of(slot).first(KeyedRows::bytes_for(rows.size(), width));
      const std::size_t key_bytes = rows.size() * sizeof(Key);
      std::ranges::transform(rows, view<Key>(memory, rows.size()).begin(),
                             [&](std::size_t row) { return keys[row]; });
      const std::span<float> values = view<float>(memory.subspan(key_bytes), rows.size() * width);
      if (call.verb == Verb::get) {
        lend({call.verb, call.table, slot}, memory.first(key_bytes),
             {server, values, call.out, rows});
        continue;
      }
      for (std::size_t i = 0; i < rows.size(); ++i)
        std::copy_n(&call.in[rows[i] * width], width, &values[i * width]);
      lend({call.verb, call.table, slot}, memory, {server});
    }
  }
  take_back_all();
}

std::uint32_t Caller::free_slot() {
  while (true) {
    const auto* free = std::ranges::find(loans_, -1, &Loan::server);
    if (free != loans_.end()) return free - loans_.begin();
    take_back_one();
  }
}

void Caller::lend(Piece piece, std::span<std::byte> request, const Loan& loan) {
  loans_.at(piece.slot_number) = loan;
  if (!loan.answer.empty()) piece.answer = transport_.slot_of(std::as_bytes(loan.answer));
  transport_.send(
      loan.server,
      Message::of(piece, request.empty() ? Payload()
                                         : transport_.payload_for(transport_.slot_of(request))));
}

void Caller::take_back_one() {
  const std::optional<Message> message = await_message(transport_, clock_, timeout_);
  if (!message) {
    const int silent = std::ranges::max(loans_, {}, &Loan::server).server;
    transport_.abandon(silent);
    throw Error(fmt::format("the server at {} did not answer for {:g} s; check that it calls "
                            "serve(), or raise the timeout",
                            transport_.describe(silent), timeout_),
                ErrorKind::lost_rank);
  }
  const Loan loan = std::exchange(loans_.at(message->as<Done>().slot_number), {});
  if (loan.rows.empty()) return static_cast<void>(std::ranges::copy(loan.answer, loan.out.begin()));
  const std::size_t width = loan.answer.size() / loan.rows.size();
  for (std::size_t i = 0; i < loan.rows.size(); ++i)
    std::copy_n(&loan.answer[i * width], width, &loan.out[loan.rows[i] * width]);
}

void Caller::take_back_all() {
  while (std::ranges::max(loans_, {}, &Loan::server).server >= 0) take_back_one();
}

}  // namespace drover::service
