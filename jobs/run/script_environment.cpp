#include "drover/jobs/run/script_environment.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "drover/core/descriptor.h"

namespace drover {

std::string find_free_port() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET};
  socklen_t length = sizeof address;
  auto* named = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.number(), named, length) != 0 || getsockname(probe.number(), named, &length) != 0)
    throw Error("cannot find a port for a group to meet at: " + system_message(errno));
  return std::to_string(ntohs(address.sin_port));
}

std::map<std::string, std::string> script_environment(const RunConfig& config, const Team& team,
                                                      const Hardware& hardware,
                                                      const std::vector<Location>& ranks,
                                                      int worker, bool sees_gpus,
                                                      const std::string& port) {
  const Groups::Members& members = team.groups.around(worker);
  const auto location_of = [&](int other) -> const Location& {
    return ranks[team.placement.workers[other]];
  };
  const auto is_neighbour = [&](int other) {
    return location_of(other).host == location_of(worker).host;
  };
  int neighbours_before = 0;
  for (int other = 0; other < worker; ++other) neighbours_before += is_neighbour(other) ? 1 : 0;
  const bool binds = sees_gpus || config.gpu.device == DeviceChoice::cpu;
  const int sharing_a_step =
      config.consistency.sync == Sync::bsp || config.steps_locally() ? team.at_once() : 1;

  std::map<std::string, std::string> variables;
  const auto set = [&](const char* name, const auto& value) {
    variables[name] = fmt::format("{}", value);
  };
  set("DROVER_WORKER", worker);
  set("DROVER_WORKERS", team.workers());
  set("DROVER_OUT", std::filesystem::absolute(config.out).string());
  set("DROVER_SEED", config.seed);
  set("DROVER_LOCAL_STEPS", config.steps_locally() ? config.local.count : 0);
  set("DROVER_BATCHES_PER_STEP",
      static_cast<double>(sharing_a_step * team.workers()) / team.groups.size());
  set("DROVER_STALL_TIMEOUT", config.stall_timeout);
  set("OMP_NUM_THREADS", hardware.threads[worker]);
  if (binds) set("CUDA_VISIBLE_DEVICES", hardware.gpus[worker].uuid);

  // To torch.distributed, the world is the group.
  set("RANK", team.groups.member_of(worker));
  set("WORLD_SIZE", members.size());
  set("LOCAL_RANK", binds ? 0 : neighbours_before);
  if (members.size() == 1) return variables;
  const bool one_host = std::ranges::all_of(members, is_neighbour);
  set("MASTER_ADDR", one_host ? "127.0.0.1" : location_of(members.front()).host_name);
  set("MASTER_PORT", port);
  if (one_host && !environment("GLOO_SOCKET_IFNAME")) set("GLOO_SOCKET_IFNAME", "lo");
  std::set<std::string> gpus;
  for (const int member : members) gpus.insert(hardware.gpus[member].uuid);
  // NCCL needs each member to have a GPU of its own.
  set("DROVER_NCCL", !binds || (gpus.size() == members.size() && !gpus.contains("")) ? 1 : 0);
  return variables;
}

}  // namespace drover
