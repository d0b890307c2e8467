#include "drover/jobs/checkpoint/restart_log.h"

#include <nlohmann/json.hpp>

#include "drover/core/files.h"

namespace drover {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Restart, train_seconds, lost_seconds)

std::vector<Restart> read_restarts(const std::filesystem::path& out) {
  try {
    return nlohmann::json::parse(read_file(restart_log(out)).value_or("[]"));
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

void append_restart(const std::filesystem::path& out, Restart restart) {
  nlohmann::json all = read_restarts(out);
  all.push_back(restart);
  replace_file(restart_log(out), all.dump() + '\n');
}

}  // namespace drover
