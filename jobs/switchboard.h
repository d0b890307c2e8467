#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "drover/ps/mailbox.h"
#include "drover/ps/protocol.h"

namespace drover {

/// For the user, with what to do about it.
std::string describe(const wire::Full& full);

/// The coordinator's end of its exchanges with workers and servers. Every wait has a deadline, and
/// names the rank that it waited for. Make it on the service thread.
class Switchboard {
 public:
  Switchboard(Node& node, Seconds patience)
      : node_(node), patience_(patience), mailbox_(node, Channel::coordinator) {}

  Node& node() const { return node_; }
  /// Set once a table has said that it is at its limit of memory.
  const std::optional<wire::Full>& full_table() const { return full_table_; }

  /// The next message. `culprit` says who is late with what.
  Message receive(const std::function<std::string()>& culprit);

  template <class Question>
  Message ask(int rank, const Question& question, std::string_view what, Payload payload = {}) {
    node_.send(rank, question, std::move(payload));
    return receive([&] { return locate(what, rank); });
  }

  /// One Answer from each of `ranks`, whose field `index` says from which, as they come.
  template <class Answer, class Take>
  void collect(const std::vector<int>& ranks, std::int64_t Answer::*index, std::string_view what,
               Take take) {
    std::vector<char> answered(ranks.size());
    for (std::size_t count = 0; count < ranks.size(); ++count) {
      const Message message = receive(
          [&] { return locate(what, ranks[std::ranges::find(answered, 0) - answered.begin()]); });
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
  std::string locate(std::string_view what, int rank) const {
    return fmt::format("{} on {}", what, node_.transport().describe(rank));
  }

  Node& node_;
  Seconds patience_;
  Mailbox mailbox_;
  std::optional<wire::Full> full_table_;
};

}  // namespace drover
