#include "drover/jobs/cli/train_flags.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "drover/jobs/cli/command_line.h"
#include "drover/jobs/run/run_folder.h"
#include "drover/optim/optimizer.h"
#include "drover/workers/data/synthetic.h"
#include "drover/workers/nn/architecture.h"

namespace drover {
namespace {

using V = const Value&;
constexpr OnResume kGoal = OnResume::kept_as_goal;
constexpr OnResume kLaunch = OnResume::forgotten;

const Registry<Goal>& goals() {
  static const Registry<Goal> registry(
      "task", {{"classification", Goal::classification}, {"regression", Goal::regression}});
  return registry;
}

const Registry<DeviceChoice>& devices() {
  static const Registry<DeviceChoice> registry("device", {{"auto", DeviceChoice::automatic},
                                                          {"cpu", DeviceChoice::cpu},
                                                          {"cuda", DeviceChoice::cuda}});
  return registry;
}

const Registry<Math>& maths() {
  static const Registry<Math> registry("math", {{"fp32", Math::fp32}, {"tf32", Math::tf32}});
  return registry;
}

FlagGroup data_flags() {
  return {
      "Data and model",
      {{"data", "PATH", "",
        "Training data, which is required: a LIBSVM or IDX file, plain or gzip; a folder of IDX "
        "files; or synthetic:KIND[,rows=N,...], where KIND is classification, regression, sparse "
        "or images",
        [](Config& c, V v) { c.data.path = v.text(); }},
       {"test", "PATH", "", "Test data; a folder or synthetic data brings its own",
        [](Config& c, V v) { c.test.path = v.text(); }},
       {"labels", "PATH", "", "The labels of an IDX file, if its name does not lead to them",
        [](Config& c, V v) { c.data.labels = v.text(); }},
       {"test-labels", "PATH", "", "Likewise for --test",
        [](Config& c, V v) { c.test.labels = v.text(); }},
       {"model", "MODEL", "mlp:256,128",
        "linear (regression), logistic, softmax, mlp:W,W..., cnn, or a list of layers such as "
        "conv:16:3:pad=1,relu,maxpool:2,dense:64,tanh,dropout:0.2",
        [](Config& c, V v) {
          c.model = v.text();
          goal_of(c.model);  // Refuses a bad name before any data is read.
        }},
       {"task", "TASK", "auto",
        "classification or regression; auto follows the model, or classifies whole-number labels",
        [](Config& c, V v) { c.goal = v.choice(goals()); }},
       {"no-bias", "", "off", "Leave the biases out",
        [](Config& c, V v) { c.bias = !v.boolean(); }}}};
}

FlagGroup optimizer_flags() {
  return {
      "Optimizer",
      {{"optimizer", "NAME", "adam", format_list(update_rules().names()),
        [](Config& c, V v) { c.optimizer.name = v.choice(update_rules()).name; }},
       {"lr", "X", "auto",
        "The peak step size; auto is the optimizer's own: for adam 0.002, or 0.02 for a model with "
        "no hidden layer",
        [](Config& c, V v) { c.lr = v.non_negative(); }},
       {"schedule", "NAME", "linear",
        "How the step size decays over --epochs, or without that over --steps: " +
            format_list(decays().names()),
        [](Config& c, V v) { c.decay = v.choice(decays()); }},
       {"warmup", "STEPS", "auto",
        "Steps over which the step size rises; auto is 5% of the run, and none for the constant "
        "and inverse-sqrt schedules",
        [](Config& c, V v) { c.warmup = v.integer(0); }},
       {"batch", "N", "128", "Rows in each worker's batch",
        [](Config& c, V v) { c.batch = v.integer(1); }},
       {"l2", "X", "0", "The objective is the mean loss + X/2 times the squared norm",
        [](Config& c, V v) { c.optimizer.l2 = v.non_negative(); }},
       {"clip-norm", "X", "0", "Scale longer gradients down to this norm; 0 is off",
        [](Config& c, V v) { c.clip_norm = v.non_negative(); }},
       {"momentum", "X", "auto", "0.9 for momentum and nesterov; 0 for sgd and rmsprop",
        [](Config& c, V v) { c.optimizer.momentum = v.below_one(); }},
       {"beta1", "X", "auto", "Adam's decay of the mean gradient: 0.9",
        [](Config& c, V v) { c.optimizer.beta1 = v.below_one(); }},
       {"beta2", "X", "auto", "Adam's decay of the mean square: 0.999",
        [](Config& c, V v) { c.optimizer.beta2 = v.below_one(); }},
       {"alpha", "X", "auto", "RMSprop's decay of the mean square: 0.99",
        [](Config& c, V v) { c.optimizer.alpha = v.below_one(); }},
       {"epsilon", "X", "auto", "Added to the root of the squares: 1e-8, or 1e-10 for adagrad",
        [](Config& c, V v) { c.optimizer.epsilon = v.positive(); }},
       {"weight-decay", "X", "auto", "AdamW's decoupled decay: 0.01",
        [](Config& c, V v) { c.optimizer.weight_decay = v.non_negative(); }},
       {"seed", "N", "1", "For the initial weights, the shuffles and dropout",
        [](Config& c, V v) { c.seed = v.integer(0); }}}};
}

FlagGroup stopping_flags() {
  return {
      "When to stop (at the first that is met)",
      {{"epochs", "X", "auto",
        "Passes over the data, counted across the job; without --steps, auto is 10, or as many as "
        "make 2,000 steps",
        [](Config& c, V v) { c.epochs = v.positive(); }, kGoal},
       {"steps", "N", "", "Updates of the model: pushes, or rounds under bsp and allreduce",
        [](Config& c, V v) { c.steps = v.integer(1); }, kGoal},
       {"target-accuracy", "X", "", "A fraction, on the test data",
        [](Config& c, V v) { c.target_accuracy = v.fraction(); }, kGoal},
       {"target-loss", "X", "", "The objective on all the training data",
        [](Config& c, V v) { c.target_loss = v.non_negative(); }, kGoal},
       {"max-time", "TIME", "", "Seconds or H:MM:SS from launch; then save, and exit with 75",
        [](Config& c, V v) { c.max_time = v.duration(0); }, kLaunch}}};
}

FlagGroup cluster_flags() {
  return {
      "Ranks",
      {{"servers", "N", "auto",
        "Ranks that only serve, or colocated for a shard on every worker's rank; auto is one on "
        "each host that has several ranks",
        [](Config& c, V v) {
          c.servers.colocated = v.is("colocated");
          if (!c.servers.colocated) c.servers.count = v.integer(1);
        },
        kLaunch},
       {"sync", "MODE", "async",
        "async, ssp (stale synchronous), bsp (synchronous, repeatable) or allreduce (synchronous, "
        "with no servers)",
        [](Config& c, V v) { c.consistency.sync = v.choice(sync_modes()); }},
       {"max-staleness", "N", "3",
        "Under ssp, the pushes that a worker may be ahead of the slowest",
        [](Config& c, V v) { c.consistency.max_staleness = v.integer(0); }},
       {"group-size", "N|node", "auto",
        "Workers that sum their gradients, and push as one; auto groups each host's GPU workers",
        [](Config& c, V v) {
          c.groups.by_host = v.is("node");
          if (!c.groups.by_host) c.groups.size = v.integer(1);
        },
        kLaunch},
       {"device", "NAME", "auto", "cpu or cuda; with auto, each worker uses a GPU if it can",
        [](Config& c, V v) { c.gpu.device = v.choice(devices()); }, kLaunch},
       {"workers-per-gpu", "N", "", "At most this many share a GPU, and the rest use their CPUs",
        [](Config& c, V v) { c.gpu.workers_per_gpu = v.integer(1); }, kLaunch},
       {"math", "NAME", "fp32",
        "How GPUs multiply: fp32, or tf32, which rounds the inputs to use the tensor cores",
        [](Config& c, V v) { c.gpu.math = v.choice(maths()); }},
       {"threads", "N", "auto",
        "For each worker; auto is OMP_NUM_THREADS, or its share of the cores and the cgroup quota",
        [](Config& c, V v) { c.threads = static_cast<int>(v.integer(1, 4096)); }, kLaunch},
       {"shared-memory", "on|off", "on", "Pass weights through windows within a host",
        [](Config& c, V v) { c.shared_memory = v.boolean(); }, kLaunch},
       {"timeout", "TIME", "120", "End the job if a rank is silent, or NCCL stalls, for this long",
        [](Config& c, V v) { c.timeout = v.duration(1); }, kLaunch},
       {"stall-timeout", "TIME", "1:00:00",
        "End the job if a live rank takes this long over loading, a step or an evaluation",
        [](Config& c, V v) { c.stall_timeout = v.duration(1); }, kLaunch}}};
}

FlagGroup output_flags() {
  return {"Output",
          {{"out", "DIR", "auto", "The run folder; auto is runs/DATE-TIME-PID",
            [](Config& c, V v) { c.out = v.text(); }, kLaunch},
           {"resume", "", "off", "Continue --out, or start afresh if it holds no checkpoint",
            [](Config& c, V v) { c.resume = v.boolean(); }, kLaunch},
           {"overwrite", "", "off", "Replace the run in --out",
            [](Config& c, V v) { c.overwrite = v.boolean(); }, kLaunch},
           {"checkpoint-every", "TIME", "60",
            "Between checkpoints; with 0, only the first and the last",
            [](Config& c, V v) { c.checkpoint_every = v.duration(0); }},
           {"eval-every", "EPOCHS", "auto",
            "Between evaluations; auto is 1, or enough to make 50 in all",
            [](Config& c, V v) { c.eval_every = v.positive(); }},
           {"max-metric-rows", "N", "10000", "Past this, a table's older rows merge in pairs",
            [](Config& c, V v) { c.max_metric_rows = v.integer(16); }},
           {"progress", "STYLE", "auto", "bar, lines or none; auto is a bar on a terminal",
            [](Config& c, V v) { c.progress = v.choice(progress_styles()); }, kLaunch},
           {"dry-run", "", "off", "Show the layout, memory and traffic, and stop",
            [](Config& c, V v) { c.dry_run = v.boolean(); }, kLaunch},
           {"config", "FILE", "", "Lines of flag = value; flags on the command line win",
            [](Config&, V v) { v.text(); }, kLaunch}}};
}

/// If `flag` is a setting of some update rule, but not of `chosen`: the name of that rule.
std::optional<std::string> rule_instead(const std::string& flag, const std::string& chosen) {
  const auto reads = [&](const std::string& rule) {
    return std::ranges::count(update_rules().at(rule).settings, flag) > 0;
  };
  const std::vector<std::string> rules = update_rules().names();
  const auto found = std::ranges::find_if(rules, reads);
  if (found == rules.end() || reads(chosen)) return std::nullopt;
  return *found;
}

void refuse_conflicts(const Settings& given, const Config& config) {
  const auto refuse_if = [](bool conflict, std::string_view message) {
    if (conflict) throw InputError(std::string(message));
  };
  refuse_if(config.data.path.empty(),
            "--data is required; to try Drover without any, use --data synthetic:classification");
  refuse_if(!config.test.labels.empty() && config.test.path.empty(),
            "--test-labels needs --test, the samples that they label");
  refuse_if(given.contains("max-staleness") && config.consistency.sync != Sync::ssp,
            "--max-staleness bounds only ssp; add --sync ssp, or leave it out");
  const auto chosen = [&](const char* flag) {
    return given.contains(flag) && given.at(flag) != "auto";
  };
  const bool allreduce = config.consistency.sync == Sync::allreduce;
  refuse_if(allreduce && chosen("servers"),
            "--sync allreduce has no servers; leave --servers out, or use --sync bsp");
  refuse_if(
      allreduce && chosen("group-size"),
      "--sync allreduce makes all workers one group; leave --group-size out, or use --sync bsp");
  const bool cpu = config.gpu.device == DeviceChoice::cpu;
  refuse_if(cpu && chosen("math") && config.gpu.math == Math::tf32,
            "--math tf32 needs a GPU; leave it out, or leave out --device cpu");
  refuse_if(cpu && chosen("workers-per-gpu"),
            "--workers-per-gpu needs GPUs; leave it out, or leave out --device cpu");
  const Goal implied = goal_of(config.model);
  refuse_if(implied != Goal::automatic && config.goal != Goal::automatic && implied != config.goal,
            fmt::format("--model {} does not go with that --task; leave --task out", config.model));

  for (const auto& [flag, text] : given) {
    const std::optional<std::string> rule = rule_instead(flag, config.optimizer.name);
    refuse_if(rule && text != "auto",
              fmt::format("--{} is not a setting of {}; leave it out{}, or use --optimizer {}",
                          flag, config.optimizer.name, flag == "weight-decay" ? ", use --l2" : "",
                          rule.value_or("")));
  }
}

/// A flag also wins over the file's settings that only go with the value that it replaces.
void add_config_file(Settings& given) {
  Settings file = read_config_file(train_flags(), given.at("config"));
  if (given.contains("overwrite")) file.erase("resume");
  if (given.contains("resume")) file.erase("overwrite");
  if (given.contains("sync") && given.at("sync") != "ssp") file.erase("max-staleness");
  if (given.contains("sync") && given.at("sync") == "allreduce")
    file.erase("servers"), file.erase("group-size");
  if (given.contains("device") && given.at("device") == "cpu")
    file.erase("math"), file.erase("workers-per-gpu");
  if (given.contains("optimizer")) {
    std::erase_if(file, [&](const auto& setting) {
      return rule_instead(setting.first, given.at("optimizer"));
    });
  }
  given.merge(file);
}

/// So that a run can be resumed from another folder.
void make_paths_absolute(Settings& settings) {
  for (auto& [name, text] : settings) {
    if (train_flags().at(name).hint == "PATH" && !is_synthetic(text)) {
      text = std::filesystem::absolute(text).string();
    }
  }
}

}  // namespace

const Flags& train_flags() {
  static const Flags flags(
      {data_flags(), optimizer_flags(), stopping_flags(), cluster_flags(), output_flags()});
  return flags;
}

Settings read_train_settings(const std::vector<std::string>& arguments) {
  const Flags& flags = train_flags();
  Settings given = read_command_line(flags, arguments);
  if (given.contains("config")) add_config_file(given);
  make_paths_absolute(given);

  const Config launch = flags.configure(given);
  if (launch.resume && launch.overwrite) {
    throw InputError("--resume continues a run and --overwrite discards it; give only one");
  }
  if (launch.out.empty()) {
    if (launch.resume) throw InputError("--resume needs --out, the folder of the run to continue");
    given["out"] =
        fmt::format("runs/{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), getpid());
  }
  Settings settings = launch.resume ? flags.inherit(given, stored_settings(launch.out)) : given;
  refuse_conflicts(given, flags.configure(settings));
  return settings;
}

}  // namespace drover
