#include "drover/jobs/metrics/bottleneck.h"

#include <fmt/format.h>

#include <algorithm>

namespace drover {
namespace {

std::string advice_for_actors(const TimeSpent& time, const Layout& layout) {
  if (layout.selects) return "raise --participants, or add ranks (mpirun -n) and cores";
  return fmt::format("add ranks (mpirun -n) and cores for more actors{}{}",
                     layout.learners > 1 ? ", or lower --learners" : "",
                     time.inference > time.environment
                         ? "; most of their time is inference, which a higher --envs-per-actor or "
                           "a smaller --model cuts"
                         : "");
}

std::string advice_for_learner(const Layout& layout) {
  return fmt::format("{}{}{}, or use a smaller {}; more actors would only wait",
                     layout.reuses.empty() ? "" : "lower " + layout.reuses + ", ",
                     layout.spare_ranks ? "raise --learners" : "add ranks and raise --learners",
                     !layout.gpu   ? " or --threads, use --device cuda"
                     : layout.tf32 ? ""
                                   : ", use --math tf32",
                     layout.screens ? "--frame-size or --model" : "--model");
}

std::string advice_for_network(const TimeSpent& time, const Layout& layout) {
  if (layout.learners == 0)
    return "pushes take longest; raise --envs-per-actor or --unroll, or add --servers";
  if (layout.one_host) {
    return "within a host that is the delay of hand-overs; raise --envs-per-actor, --batch or "
           "--queue, or give each rank a core";
  }
  if (time.learner_transfer > time.starved)
    return "gradients take longest; raise --batch, or keep the --learners on one host";
  if (time.actor_transfer > time.blocked) {
    return fmt::format(
        "weights take longest; raise --envs-per-actor or --unroll, or add --servers{}",
        layout.screens ? ", or lower --frame-size" : "");
  }
  return fmt::format(
      "rollouts take longest; {}raise --queue, or spread more --learners over the hosts",
      layout.screens ? "lower --frame-size, " : "");
}

}  // namespace

std::string Bottleneck::describe() const {
  return fmt::format("bottleneck: {} (actors {:.0f}% busy, learners {:.0f}%): {}", name,
                     100 * actors_busy, 100 * learners_busy, advice);
}

std::optional<Bottleneck> find_bottleneck(const TimeSpent& time, const Layout& layout) {
  const Seconds playing = time.environment + time.inference;
  if (playing == 0 || (time.learning == 0 && layout.learners > 0)) return std::nullopt;
  const double actors = playing / (playing + time.actor_transfer + time.blocked);
  // Within a host, a learner that waits for a gradient waits for another learner.
  const double learners = layout.learners == 0
                              ? 0
                              : (time.learning + (layout.one_host ? time.learner_transfer : 0)) /
                                    (time.learning + time.learner_transfer + time.starved);
  if ((layout.take_turns ? actors + learners : std::max(actors, learners)) < kSaturated)
    return Bottleneck{"network", advice_for_network(time, layout), actors, learners};
  if (actors > learners)
    return Bottleneck{"actors", advice_for_actors(time, layout), actors, learners};
  return Bottleneck{"learner", advice_for_learner(layout), actors, learners};
}

}  // namespace drover
