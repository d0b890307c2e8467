#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/queue.h"
#include "drover/ps/net/node.h"

namespace drover {

/// Exchanges text with rank 0 between the phases of a job. Every rank makes the same calls in the
/// same order, on its service thread, which goes on serving while it waits.
class Rendezvous final : Role {
 public:
  /// `patience` bounds how long rank 0 waits for a rank that is alive but does not arrive.
  Rendezvous(Node& node, Seconds patience);

  /// Every rank's text on rank 0, and nothing elsewhere. `activity` is what a late rank is doing.
  /// A rank that was given up has an empty text.
  std::vector<std::string> gather(std::string_view text, std::string_view activity);
  /// Rank 0's text. A long one, which grows with the job, goes down a tree of the ranks; so once
  /// a rank may be lost, it must be short.
  std::string broadcast(std::string_view text);

 private:
  void handle(Message message) override;
  void relay(std::int64_t number, std::string_view text);

  Node& node_;
  Seconds patience_;
  std::vector<Queue<std::string>> received_;  // By source.
  std::map<std::int64_t, std::string> news_;  // By number.
  std::int64_t broadcasts_ = 0;
  Node::Hosting hosting_;
};

}  // namespace drover
