#include "drover/jobs/lifecycle/part_verification.h"

#include <set>
#include <string>

#include "drover/core/parts.h"
#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kActivity = "reading the checkpoint's parts";
constexpr char kEndOfPath = '\0';

/// Those of this rank's share that it does not find whole.
std::string find_suspects(const Node& node, const std::string& parts) {
  const std::vector<std::string> all = split(parts, kEndOfPath);
  std::string suspects;
  for (std::size_t i = node.rank(); i + 1 < all.size(); i += node.size()) {
    try {
      verify_part(all[i]);
    } catch (const Error&) {
      suspects += all[i] + kEndOfPath;
    }
  }
  return suspects;
}

}  // namespace

void verify_parts(Node& node, Rendezvous& rendezvous, const RunFolder& folder,
                  std::optional<StoredRun>& run, Seconds patience) {
  std::set<fs::path> dealt;     // By name, for checkpoints reach the same part by different paths.
  std::set<fs::path> suspects;  // Rank 0 has the last word, for a host may not see the folder.
  const auto verify = [&](const fs::path& checkpoint) {
    Manifest manifest = verify_own_file(checkpoint);
    for (const fs::path& part : manifest.parts) {
      if (suspects.contains(part.filename())) verify_part_of(checkpoint, part);
    }
    return manifest;
  };
  while (true) {
    std::string parts;
    for (const fs::path& part : run ? run->manifest.parts : std::vector<fs::path>()) {
      if (dealt.insert(part.filename()).second) parts += part.string() + kEndOfPath;
    }
    parts = rendezvous.broadcast(parts);
    if (parts.empty()) return;

    std::string mine;
    node.run({[&] { mine = find_suspects(node, parts); }}, patience, kActivity);
    const std::size_t known = suspects.size();
    for (const std::string& found : rendezvous.gather(mine, kActivity)) {
      for (const fs::path part : split(found, kEndOfPath)) {
        if (!part.empty()) suspects.insert(part.filename());
      }
    }
    if (suspects.size() > known)
      node.run({[&] { run = folder.find_run(verify); }}, patience, kActivity);
  }
}

}  // namespace drover
