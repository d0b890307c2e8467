#include "cuda/emulator/board.h"

#include <sys/shm.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "cuda/emulator/settings.h"

namespace drover::emulator {
namespace {

void* attach(int name) {
  void* address = shmat(name, nullptr, 0);
  return reinterpret_cast<std::intptr_t>(address) == -1 ? nullptr : address;
}

}  // namespace

std::string Signature::text() const {
  return (root == kSum ? "a sum" : "a broadcast from rank " + std::to_string(root)) + " of " +
         std::to_string(count) + " values";
}

std::optional<int> Board::create() {
  const int name = shmget(IPC_PRIVATE, kMostRanks * sizeof(Seat), SHM_NORESERVE | 0600);
  if (name < 0) return std::nullopt;
  // Linux lets others attach a removed segment for as long as anyone holds it, as we now do.
  const bool held = attach(name) != nullptr;
  shmctl(name, IPC_RMID, nullptr);
  return held ? std::optional(name) : std::nullopt;
}

std::unique_ptr<Board> Board::join(int name, int rank, int ranks, int gpu) {
  auto* seats = static_cast<Seat*>(attach(name));
  if (seats == nullptr) return nullptr;
  std::unique_ptr<Board> board(new Board(seats, rank, ranks));
  ++board->mine().claims;
  board->mine().gpu = gpu;
  board->mine().process = getpid();
  board->mine().ranks = ranks;
  return board;
}

void Board::Detach::operator()(Seat* seats) const {
  shmdt(seats);
}

bool Board::all_joined() const {
  return std::ranges::all_of(seats(), [](const Seat& seat) { return seat.ranks > 0; });
}

std::string Board::objection() const {
  for (int a = 0; a < ranks_; ++a) {
    const Seat& seat = seats()[a];
    if (seat.claims > 1) return "Rank " + std::to_string(a) + " has already checked in";
    if (seat.ranks != ranks_) return "Mismatch in rank count";
    for (int b = 0; b < a; ++b) {
      if (card_of(seats()[b].gpu) != card_of(seat.gpu)) continue;
      return "Duplicate GPU detected : rank " + std::to_string(b) + " and rank " +
             std::to_string(a) + " both on CUDA device " + uuid_text(seat.gpu);
    }
  }
  return "";
}

void Board::post(const Signature& signature, std::span<const float> values) {
  Post& next = mine().posts[(mine().rounds + 1) % 2];
  next.signature = signature;
  std::ranges::copy(values, next.values.begin());
  ++mine().rounds;
}

bool Board::all_posted() const {
  return std::ranges::all_of(seats(),
                             [&](const Seat& seat) { return seat.rounds >= mine().rounds; });
}

const Board::Post& Board::post_of(int rank) const {
  return seats()[rank].posts[mine().rounds % 2];
}

bool Board::is_awaited() const {
  return std::ranges::any_of(seats(),
                             [&](const Seat& seat) { return seat.rounds > mine().rounds; });
}

bool Board::all_left() const {
  return std::ranges::all_of(seats(), [](const Seat& seat) {
    return seat.left || seat.process == 0 || kill(seat.process, 0) != 0;
  });
}

}  // namespace drover::emulator
