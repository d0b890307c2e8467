#pragma once

#include <doctest/doctest.h>

#include <sstream>

#include "drover/core/hdf5.h"
#include "drover/jobs/train/train.h"
#include "drover/jobs/train/train_flags.h"

#include "simulation/virtual_clock.h"
#include "support/cluster.h"
#include "support/scratch.h"

namespace drover::test {

struct Run {
  Outcome outcome;  // Rank 0's.
  std::vector<float> weights;
};

/// A whole supervised job on the in-memory transport.
inline Run simulate(Clock& clock, const MemoryNetwork::Options& network, const Scratch& out,
                    Settings flags, const std::function<bool(int rank)>& interrupted = nullptr) {
  flags.merge(Settings{{"data", "synthetic:classification,rows=101,classes=3"},
                       {"model", "dense:12,relu,dropout:0.2"},
                       {"batch", "8"},
                       {"epochs", "3"},
                       {"lr", "0.02"},
                       {"threads", "1"},
                       {"checkpoint-every", "60"},
                       {"out", out.path()}});
  const TrainConfig config = train_flags().configure(flags);
  std::ostringstream log;
  Console console(log, ProgressStyle::lines, {});
  Run run;
  on_every_rank(clock, network, [&](Transport& transport) {
    const Outcome outcome =
        train(transport, clock, config,
              {console, [&] { return interrupted && interrupted(transport.rank()); }});
    if (transport.rank() == 0) run.outcome = outcome;
  });
  REQUIRE_MESSAGE(run.outcome.summary, text_of(run.outcome.error));
  run.weights = hdf5::open_file(out.path() / "checkpoint.h5").open("model/0.weight").read<float>();
  return run;
}

}  // namespace drover::test
