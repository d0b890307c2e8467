#include "drover/rl/envs/environments.h"

#include <fmt/format.h>

#include "drover/rl/envs/cartpole.h"
#include "drover/rl/envs/games.h"
#include "drover/rl/envs/gym.h"
#include "drover/rl/envs/pong.h"

namespace drover::rl {

Registry<EnvironmentFactory>& environment_kinds() {
  static Registry<EnvironmentFactory> registry("environment",
                                               {
                                                   {"cartpole", Games<CartPole>::make},
                                                   {"pong", Games<Pong>::make},
                                                   {"gym", make_gym_environments},
                                               });
  return registry;
}

void check_environment_name(std::string_view name) {
  if (name.starts_with(kGymPrefix) ? name != kGymPrefix
                                   : name != "gym" && environment_kinds().contains(name))
    return;
  std::vector<std::string> names = environment_kinds().names();
  std::erase(names, "gym");
  names.emplace_back("gym:ID for any of Gymnasium's, as in gym:Acrobot-v1");
  throw InputError(
      fmt::format("unknown environment {}; choose {}", quote(name), format_list(names)));
}

std::unique_ptr<Environments> make_environments(const EnvironmentOptions& options) {
  check_environment_name(options.name);
  return environment_kinds().at(options.name.substr(0, options.name.find(':')))(options);
}

}  // namespace drover::rl
