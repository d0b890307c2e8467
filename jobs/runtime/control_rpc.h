#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "drover/ps/net/mailbox.h"
#include "drover/ps/net/protocol.h"

namespace drover {

/// For the user, with what to do about it.
std::string describe(const wire::Full& full);

/// The coordinator's end of its exchanges with workers and servers. Every wait has a deadline, and
/// names the rank that it waited for. Make it on the service thread.
class ControlRpc {
 public:
  /// Told of a rank that was given up, and why. If it returns, nobody waits for that rank again.
  using OnLoss = std::function<void(int rank, const std::string& why)>;

  struct Patience {
    Seconds usual;
    Seconds once_interrupted;  ///< There may then be little time left in which to save.
  };

  ControlRpc(Node& node, Patience patience, Channel channel, OnLoss on_loss = {})
      : node_(node), patience_(patience), on_loss_(std::move(on_loss)), mailbox_(node, channel) {}

  Node& node() const { return node_; }

  /// Set once a table has said that it is at its limit of memory.
  const std::optional<wire::Full>& full_table() const { return full_table_; }
  /// Whether a deadline has passed.
  bool stalled() const { return stalled_; }

  /// For saving what can be: from now on, skips whatever was not asked for, and waits only so long.
  void salvage(Seconds patience) {
    salvaging_ = true;
    patience_ = {patience, patience};
  }

  /// The next message, which may be wire::Lost. `culprit` says who is late with what.
  Message receive(const std::function<std::string()>& culprit);

  /// Nothing if the rank is lost.
  template <class Answer, class Question>
  std::optional<Message> ask(int rank, const Question& question, std::string_view what,
                             Payload payload = {}) {
    node_.send(rank, question, std::move(payload));
    while (!lost(rank)) {
      Message message = receive([&] { return locate(what, rank); });
      if (answers<Answer>(message)) return message;
    }
    return std::nullopt;
  }

  /// One Answer from each of `ranks` that is not lost, as they come. Its field `index` says from
  /// which.
  template <class Answer, class Take>
  void collect(const std::vector<int>& ranks, std::int64_t Answer::*index, std::string_view what,
               Take take) {
    std::vector<char> answered(ranks.size());
    for (std::size_t awaited = 0; awaited < ranks.size();) {
      if (answered[awaited] != 0 || lost(ranks[awaited])) {
        ++awaited;
        continue;
      }
      const Message message = receive([&] { return locate(what, ranks[awaited]); });
      if (!answers<Answer>(message)) continue;
      const auto answer = message.as<Answer>();
      answered.at(answer.*index) = 1;
      take(answer, message.payload);
    }
  }

  template <class Question, class Answer, class Take>
  void ask_all(const std::vector<int>& ranks, const Question& question, std::int64_t Answer::*index,
               std::string_view what, Take take) {
    for (const int rank : ranks) node_.send(rank, question);
    collect(ranks, index, what, take);
  }

 private:
  bool lost(int rank) const { return std::ranges::count(lost_, rank) > 0; }

  template <class Answer>
  bool answers(const Message& message) const {
    if (!message.is<Answer>() && !message.is<wire::Lost>() && !salvaging_)
      throw message.unexpected();
    return message.is<Answer>();
  }

  std::string locate(std::string_view what, int rank) const {
    return fmt::format("{} on {}", what, node_.transport().describe(rank));
  }

  Node& node_;
  Patience patience_;
  OnLoss on_loss_;
  Mailbox mailbox_;
  std::optional<wire::Full> full_table_;
  std::vector<int> lost_;
  bool stalled_ = false;
  bool salvaging_ = false;
};

}  // namespace drover
