#include "drover/jobs/runtime/shared_flags.h"

#include <nlohmann/json.hpp>

#include "drover/core/random.h"
#include "drover/core/text.h"
#include "drover/workers/data/readers/formats.h"

namespace drover {
namespace {

const Registry<DeviceChoice>& devices() {
  static const Registry<DeviceChoice> registry("device", {{"auto", DeviceChoice::automatic},
                                                          {"cpu", DeviceChoice::cpu},
                                                          {"cuda", DeviceChoice::cuda}});
  return registry;
}

void set_compression(PushConfig& c, V v) {
  using Kind = Compression::Kind;
  const std::optional<Value> fraction = v.after("topk:");
  if (fraction && fraction->fraction() > 0) {
    c.compression.kind = Kind::top_k;
    c.compression.fraction = fraction->fraction();
  } else if (v.is("fp16") || v.is("bf16")) {
    c.compression.kind = v.is("fp16") ? Kind::fp16 : Kind::bf16;
  } else if (!v.is("none")) {
    v.refuse("none, fp16, bf16, or topk:F with F above 0, as in topk:0.01");
  }
}

const Registry<Compression::Kind>& roundings() {
  using Kind = Compression::Kind;
  static const Registry<Kind> registry(
      "format", {{"none", Kind::none}, {"fp16", Kind::fp16}, {"bf16", Kind::bf16}});
  return registry;
}

const Registry<Math>& maths() {
  static const Registry<Math> registry(
      "math", {{"fp32", Math::fp32}, {"tf32", Math::tf32}, {"bf16", Math::bf16}});
  return registry;
}

}  // namespace

const FlagTable<JobConfig>& job_flags() {
  static const FlagTable<JobConfig> flags{
      {"",
       {{"seed", "N", "1", "For the initial weights, the shuffles and dropout",
         [](JobConfig& c, V v) { c.seed = v.integer(0); }},
        {"max-time", "TIME", "", "Seconds or H:MM:SS from launch; then save, and exit with 75",
         [](JobConfig& c, V v) { c.max_time = v.duration(0); }, kLaunch},
        {"stop-before", "TIME", "auto",
         "Under Slurm, do likewise this long before the allocation ends; auto is 2:00, or a "
         "quarter "
         "of what is left if that is less",
         [](JobConfig& c, V v) { c.stop_before = v.duration(0); }, kLaunch},
        {"device", "NAME", "auto", "cpu or cuda; with auto, each worker uses a GPU if it can",
         [](JobConfig& c, V v) { c.gpu.device = v.choice(devices()); }, kLaunch},
        {"workers-per-gpu", "N", "", "At most this many share a GPU, and the rest use their CPUs",
         [](JobConfig& c, V v) { c.gpu.workers_per_gpu = v.integer(1); }, kLaunch},
        {"math", "NAME", "fp32",
         "How to multiply: fp32, or with rounded inputs, as tf32 on GPUs or bf16 on GPUs and "
         "recent CPUs",
         [](JobConfig& c, V v) { c.gpu.math = v.choice(maths()); }},
        {"threads", "N", "auto",
         "For each worker; auto is OMP_NUM_THREADS, or its share of the cores and the cgroup quota",
         [](JobConfig& c, V v) { c.threads = static_cast<int>(v.integer(1, 4096)); }, kLaunch},
        {"server-threads", "N", "auto",
         "For each server; auto is its share of the cores that workers leave on one socket",
         [](JobConfig& c, V v) { c.server_threads = static_cast<int>(v.integer(1, 1024)); },
         kLaunch},
        {"shared-memory", "on|off", "on", "Pass weights through windows within a host",
         [](JobConfig& c, V v) { c.shared_memory = v.boolean(); }, kLaunch},
        {"tolerate-failures", "", "off",
         "Go on without a worker that is silent for --timeout; it needs mpirun --enable-recovery",
         [](JobConfig& c, V v) { c.tolerate_failures = v.boolean(); }, kLaunch},
        {"timeout", "TIME", "120", "End the job if a rank is silent, or NCCL stalls, for this long",
         [](JobConfig& c, V v) { c.timeout = v.duration(1); }, kLaunch},
        {"stall-timeout", "TIME", "1:00:00",
         "End the job if a live rank takes this long over loading, a step or an evaluation",
         [](JobConfig& c, V v) { c.stall_timeout = v.duration(1); }, kLaunch},
        {"out", "DIR", "auto", "The run folder; auto is runs/DATE-TIME-PID",
         [](JobConfig& c, V v) { c.out = v.text(); }, kLaunch},
        {"resume", "", "off", "Continue --out, or start afresh if it holds no checkpoint",
         [](JobConfig& c, V v) { c.resume = v.boolean(); }, kLaunch},
        {"overwrite", "", "off", "Replace the run in --out",
         [](JobConfig& c, V v) { c.overwrite = v.boolean(); }, kLaunch},
        {"progress", "STYLE", "auto", "bar, lines or none; auto is a bar on a terminal",
         [](JobConfig& c, V v) { c.progress = v.choice(progress_styles()); }, kLaunch},
        {"dry-run", "", "off", "Show the layout, memory and traffic, and stop",
         [](JobConfig& c, V v) { c.dry_run = v.boolean(); }, kLaunch},
        {"config", "FILE", "", "Lines of flag = value; flags on the command line win",
         [](JobConfig&, V v) { v.text(); }, kLaunch}}}};
  return flags;
}

const FlagTable<TrainingConfig>& training_flags() {
  static const FlagTable<TrainingConfig> flags{
      {"",
       {{"no-bias", "", "off", "Leave the biases out",
         [](TrainingConfig& c, V v) { c.bias = !v.boolean(); }},
        {"init-from", "PATH", "",
         "Start a new run from this checkpoint or run folder, with its model and scaling; or from "
         "a safetensors or HDF5 file of weights with PyTorch's names",
         [](TrainingConfig& c, V v) { c.init_from = v.text(); }, kLaunch},
        {"new-head", "", "off", "Replace its output layer with a new one, for other labels",
         [](TrainingConfig& c, V v) { c.new_head = v.boolean(); }, kLaunch},
        {"lr", "X", "auto",
         "The peak step size; auto is the optimizer's own: for adam 0.002, or 0.02 for a model "
         "with "
         "no hidden layer. With local steps it is theirs, and auto is 0.1 or less",
         [](TrainingConfig& c, V v) { c.lr = v.non_negative(); }},
        {"schedule", "NAME", "auto",
         "How the step size decays over --epochs, or without that over --steps: " +
             format_list(decays().names()) + "; auto is linear, or constant for ftrl",
         [](TrainingConfig& c, V v) { c.decay = v.choice(decays()); }},
        {"warmup", "STEPS", "auto",
         "Steps over which the step size rises; auto is 5% of the run, more with stale pushes, and "
         "none for the constant "
         "and inverse-sqrt schedules",
         [](TrainingConfig& c, V v) { c.warmup = v.integer(0); }},
        {"l2", "X", "0", "The objective is the mean loss + X/2 times the squared norm",
         [](TrainingConfig& c, V v) { c.optimizer.l2 = v.non_negative(); }},
        {"clip-norm", "X", "0", "Scale longer gradients down to this norm; 0 is off",
         [](TrainingConfig& c, V v) { c.clip_norm = v.non_negative(); }},
        {"momentum", "X", "auto",
         "0.9 for momentum and nesterov; 0.98 for oaa; 0 for sgd and rmsprop",
         [](TrainingConfig& c, V v) { c.optimizer.momentum = v.below_one(); }},
        {"beta1", "X", "auto", "Adam's decay of the mean gradient: 0.9, or more with stale pushes",
         [](TrainingConfig& c, V v) { c.optimizer.beta1 = v.below_one(); }},
        {"beta2", "X", "auto", "Adam's decay of the mean square: 0.999",
         [](TrainingConfig& c, V v) { c.optimizer.beta2 = v.below_one(); }},
        {"alpha", "X", "auto", "RMSprop's decay of the mean square: 0.99",
         [](TrainingConfig& c, V v) { c.optimizer.alpha = v.below_one(); }},
        {"epsilon", "X", "auto", "Added to the root of the squares: 1e-8, or 1e-10 for adagrad",
         [](TrainingConfig& c, V v) { c.optimizer.epsilon = v.positive(); }},
        {"weight-decay", "X", "auto", "AdamW's decoupled decay: 0.01",
         [](TrainingConfig& c, V v) { c.optimizer.weight_decay = v.non_negative(); }},
        {"steps", "N", "", "Updates of the model: pushes, or rounds under bsp and allreduce",
         [](TrainingConfig& c, V v) { c.steps = v.integer(1); }, kGoal},
        {"servers", "N", "auto",
         "Ranks that only serve; hosts:N for every rank of the first N hosts; or colocated for a "
         "shard on every worker's rank; auto is one on "
         "each host that has several ranks",
         [](TrainingConfig& c, V v) {
           c.servers.colocated = v.is("colocated");
           if (const std::optional<Value> hosts = v.after("hosts:")) {
             c.servers.hosts = hosts->integer(1);
           } else if (!c.servers.colocated) {
             c.servers.count = v.integer(1);
           }
         },
         kLaunch},
        {"checkpoint-every", "TIME", "auto",
         "Between checkpoints; with 0, only the first and the last. auto spends about 1% of the "
         "time on them",
         [](TrainingConfig& c, V v) { c.checkpoint_every = v.duration(0); }},
        {"keep-checkpoints", "N", "3",
         "The latest that are kept, beside the best; if one is damaged, --resume takes the one "
         "before",
         [](TrainingConfig& c, V v) { c.keep_checkpoints = v.integer(1); }},
        {"checkpoint-parts", "on|off", "auto",
         "Each server writes its own part of a checkpoint; auto is on from 256 MiB",
         [](TrainingConfig& c, V v) { c.checkpoint_parts = v.boolean(); }},
        {"max-metric-rows", "N", "10000", "Past this, a table's older rows merge in pairs",
         [](TrainingConfig& c, V v) { c.max_metric_rows = v.integer(16); }},
        {"tensorboard", "", "off", "Also write the metrics as TensorBoard's event files, in --out",
         [](TrainingConfig& c, V v) { c.tensorboard = v.boolean(); }}}}};
  return flags;
}

const FlagTable<PushConfig>& push_flags() {
  static const FlagTable<PushConfig> flags{
      {"",
       {{"server-lr", "X", "auto",
         "The optimizer's step size along what local steps moved; auto is 1 for sgd and oaa, and "
         "0.01 for adam",
         [](PushConfig& c, V v) { c.local.server_lr = v.non_negative(); }},
        {"lookahead", "X", "auto",
         "Reads get the weights that momentum will reach in X times their staleness; 0 is plain "
         "asynchrony",
         [](PushConfig& c, V v) { c.lookahead = v.non_negative(); }},
        {"compress", "HOW", "none",
         "fp16, bf16, or topk:F for the largest share F of the entries; what is left out joins the "
         "next push",
         set_compression},
        {"compress-replies", "HOW", "none",
         "Send workers the weights as fp16 or bf16; the servers keep them exact",
         [](PushConfig& c, V v) { c.compression.replies = v.choice(roundings()); }},
        {"sync", "MODE", "async",
         "async, ssp (stale synchronous), bsp (synchronous, repeatable) or allreduce (synchronous, "
         "with no servers)",
         [](PushConfig& c, V v) { c.consistency.sync = v.choice(sync_modes()); }},
        {"max-staleness", "N", "3",
         "Under ssp, the pushes that a worker may be ahead of the slowest",
         [](PushConfig& c, V v) { c.consistency.max_staleness = v.integer(0); }},
        {"group-size", "N|node", "auto",
         "Workers that sum their gradients, and push as one; auto groups each host's GPU workers",
         [](PushConfig& c, V v) {
           c.groups.by_host = v.is("node");
           if (!c.groups.by_host) c.groups.size = v.integer(1);
         },
         kLaunch},
        {"balance-steps", "on|off", "off",
         "Under async, scale each worker's local steps by its speed, so that all push equally "
         "often",
         [](PushConfig& c, V v) { c.local.balanced = v.boolean(); }}}}};
  return flags;
}

Shape parse_image_size(const Value& size) {
  constexpr std::int64_t kLargest = 8192;
  const std::vector<std::string> sides = split(size.text(), 'x');
  const std::int64_t height = parse_integer(sides.front()).value_or(0);
  const std::int64_t width = parse_integer(sides.back()).value_or(0);
  if (sides.size() > 2 || std::min(height, width) < 1 || std::max(height, width) > kLargest)
    size.refuse("a height and width from 1 to 8,192, as in 64x48 or 64");
  return {1, static_cast<std::size_t>(height), static_cast<std::size_t>(width), true};
}

const FlagTable<DataConfig>& data_flags() {
  static const FlagTable<DataConfig> flags{
      {"",
       {{"data", "PATH", "",
         "Training data, which is required: a CSV, TSV, LIBSVM, IDX or .npy file, plain or gzip; a "
         "Parquet file; "
         "FILE.npz:NAME; FILE.h5:/DATASET; a quoted glob; a folder of parts, of IDX files or of "
         "images by class; or "
         "synthetic:KIND[,rows=N,...], where KIND is classification, regression, sparse or images",
         [](DataConfig& c, V v) { c.data.path = v.text(); }},
        {"labels", "PATH", "",
         "The labels of an array, or of an IDX file if its name does not lead to them",
         [](DataConfig& c, V v) { c.data.labels = v.text(); }},
        {"format", "NAME", "auto", format_list(formats().names()) + "; auto goes by the contents",
         [](DataConfig& c, V v) { c.data.format = v.choice(formats()); }},
        {"max-data-memory", "BYTES", "auto",
         "A worker with more data than this streams it from a scratch file in $TMPDIR, through a "
         "shuffle buffer; auto is 45% of its share of the free memory",
         [](DataConfig& c, V v) {
           if (v.bytes() < 1 << 16) v.refuse("at least 64K");
           c.data.max_memory = v.bytes();
         }},
        {"image-size", "HxW", "", "Stretch image files to this height and width, or to N by N",
         [](DataConfig& c, V v) { c.data.table.image_size = parse_image_size(v); }},
        {"header", "yes|no", "auto", "Whether the first row names the columns",
         [](DataConfig& c, V v) { c.data.table.header = v.boolean(); }},
        {"decimal", "MARK", "auto", "point or comma",
         [](DataConfig& c, V v) {
           if (!v.is("point") && !v.is("comma")) v.refuse("point or comma");
           c.data.table.decimal_mark = v.is("point") ? '.' : ',';
         }},
        {"skip-unlabelled", "", "off",
         "Leave out the rows of a table or an array that have no label",
         [](DataConfig& c, V v) { c.data.table.skip_unlabelled = v.boolean(); }}}}};
  return flags;
}

const FlagTable<EnvironmentConfig>& environment_flags() {
  static const FlagTable<EnvironmentConfig> flags{
      {"",
       {{"env", "NAME", "",
         "It is required: cartpole, pong, or gym:ID for one of Gymnasium's, as in "
         "gym:ALE/Breakout-v5; gym:MODULE:ID imports your module first",
         [](EnvironmentConfig& c, V v) { rl::check_environment_name(c.env.name = v.text()); }},
        {"env-args", "JSON", "", R"(Arguments for gymnasium.make, as in '{"gravity": -5}')",
         [](EnvironmentConfig& c, V v) {
           if (!nlohmann::json::parse(c.env.arguments = v.text(), nullptr, false).is_object())
             v.refuse("a JSON object");
         }},
        {"python", "PROGRAM", "auto",
         "The Python that has gymnasium; auto is DROVER_PYTHON, or python3",
         [](EnvironmentConfig& c, V v) { c.env.python = v.text(); }, kLaunch},
        {"frame-size", "N", "auto",
         "Make screens grey and N by N, and stack four; auto is 42 for pong and 84 for Atari, "
         "and leaves other images as they are",
         [](EnvironmentConfig& c, V v) { c.env.frame_size = v.integer(10, 1024); }},
        {"envs-per-actor", "N", "auto",
         "Environments that each actor steps together: 8, or for impala 32 of cartpole",
         [](EnvironmentConfig& c, V v) { c.env.count = v.integer(1, 1 << 16); }}}}};
  return flags;
}

rl::EnvironmentOptions environment_options(const JobConfig& config, const EnvironmentRequest& env,
                                           int actor, std::int64_t launch, std::stop_token stop) {
  return {.name = env.name,
          .count = env.count > 0            ? env.count
                   : env.name == "cartpole" ? 32U
                                            : 8U,
          .seed = stream_key(config.seed, Purpose::environment, actor, launch),
          .frame_size = env.frame_size,
          .arguments = env.arguments,
          .python = env.python,
          .patience = config.stall_timeout,
          .stop = std::move(stop)};
}

}  // namespace drover
