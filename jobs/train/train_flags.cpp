#include "drover/jobs/train/train_flags.h"

#include "drover/jobs/metrics/metric.h"
#include "drover/jobs/runtime/selection_flags.h"
#include "drover/jobs/train/presets.h"
#include "drover/optim/local_step_control.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/row_optimizer.h"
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

const Registry<Weights>& weight_forms() {
  static const Registry<Weights> registry("form",
                                          {{"dense", Weights::dense}, {"table", Weights::table}});
  return registry;
}

/// Those of dense models, and then those that only tables have.
std::vector<std::string> optimizer_names() {
  std::vector<std::string> names = update_rules().names();
  for (const std::string& name : row_rules().names()) {
    if (!update_rules().contains(name)) names.push_back(name);
  }
  return names;
}

void set_optimizer(Config& c, V v) {
  c.optimizer.name = v.text();
  if (update_rules().contains(v.text()) || row_rules().contains(v.text())) return;
  v.refuse(format_list(optimizer_names()));
}

void set_local_steps(Config& c, V v) {
  constexpr std::int64_t kFirstIfAdaptive = 16;
  const std::optional<Value> first = v.after("auto:");
  c.local.adaptive = first || v.is("auto");
  c.local.count = first ? first->integer(LocalStepControl::kFewest, LocalStepControl::kMost)
                  : v.is("auto") ? kFirstIfAdaptive
                                 : v.integer(1, 1'000'000);
}

void set_compression(Config& c, V v) {
  using Kind = Compression::Kind;
  const std::optional<Value> fraction = v.after("topk:");
  if (fraction && fraction->fraction() > 0) {
    c.compression = {Kind::top_k, fraction->fraction()};
  } else if (v.is("fp16") || v.is("bf16")) {
    c.compression = {v.is("fp16") ? Kind::fp16 : Kind::bf16};
  } else if (!v.is("none")) {
    v.refuse("none, fp16, bf16, or topk:F with F above 0, as in topk:0.01");
  }
}

FlagGroup data_flags() {
  return {
      "Data and model",
      {{"data", "PATH", "",
        "Training data, which is required: a CSV, TSV, LIBSVM, IDX or .npy file, plain or gzip; "
        "FILE.npz:NAME; FILE.h5:/DATASET; a quoted glob; a folder of parts or of IDX files; or "
        "synthetic:KIND[,rows=N,...], where KIND is classification, regression, sparse or images",
        [](Config& c, V v) { c.data.path = v.text(); }},
       {"test", "PATH", "", "Test data; a folder or synthetic data brings its own",
        [](Config& c, V v) { c.test.path = v.text(); }},
       {"labels", "PATH", "",
        "The labels of an array, or of an IDX file if its name does not lead to them",
        [](Config& c, V v) { c.data.labels = v.text(); }},
       {"test-labels", "PATH", "", "Likewise for --test",
        [](Config& c, V v) { c.test.labels = v.text(); }},
       {"validation", "PATH", "",
        "Validation data, which chooses the best model so that the test data only scores it",
        [](Config& c, V v) { c.validation.path = v.text(); }},
       {"validation-labels", "PATH", "", "As --labels, for --validation",
        [](Config& c, V v) { c.validation.labels = v.text(); }},
       {"validation-split", "X", "",
        "Hold out this share of the rows as validation data; without other test data, they are "
        "that",
        [](Config& c, V v) { c.data.holdout.validation = v.below_one(); }},
       {"test-split", "X", "", "Hold out this share of the rows as test data",
        [](Config& c, V v) { c.data.holdout.test = v.below_one(); }},
       {"standardise", "yes|no", "auto",
        "Scale numeric targets, columns and float images by the training rows; auto is yes, or "
        "what --init-from was trained with",
        [](Config& c, V v) { c.data.standardise = v.boolean(); }},
       {"format", "NAME", "auto", format_list(formats().names()) + "; auto goes by the contents",
        [](Config& c, V v) { c.data.format = v.choice(formats()); }},
       {"bytes", "KIND", "auto",
        "What unsigned bytes are: pixels, to be divided by 255, or numbers; auto is pixels in "
        "images and IDX files",
        [](Config& c, V v) {
          if (!v.is("pixels") && !v.is("numbers")) v.refuse("pixels or numbers");
          using Bytes = TableOptions::Bytes;
          c.data.table.bytes = v.is("pixels") ? Bytes::pixels : Bytes::numbers;
        }},
       {"skip-unlabelled", "", "off",
        "Leave out the rows of a table or an array that have no label",
        [](Config& c, V v) { c.data.table.skip_unlabelled = v.boolean(); }},
       {"reader-version", "N", std::to_string(TableOptions::kReaderVersion),
        "1 reads files as they were read for runs that do not record it; a saved run keeps its own",
        [](Config& c, V v) {
          c.data.table.reader_version =
              static_cast<int>(v.integer(1, TableOptions::kReaderVersion));
        }},
       {"max-data-memory", "BYTES", "auto",
        "A worker with more data than this streams it from a scratch file in $TMPDIR, through a "
        "shuffle buffer; auto is 45% of its share of the free memory",
        [](Config& c, V v) {
          if (v.bytes() < 1 << 16) v.refuse("at least 64K");
          c.data.max_memory = v.bytes();
        }},
       {"model", "MODEL", "mlp:256,128",
        "linear (regression), logistic, softmax, fm:K, mlp:W,W..., cnn, or a list of layers such "
        "as "
        "conv:16:3:pad=1,relu,maxpool:2,dense:64,tanh,dropout:0.2",
        [](Config& c, V v) {
          c.model = v.text();
          c.data.goal = goal_of(c.model);
        }},
       {"task", "TASK", "auto",
        "classification or regression; auto follows the model, or classifies whole-number labels",
        [](Config& c, V v) { c.goal = v.choice(goals()); }},
       {"weights", "FORM", "auto",
        "dense, or table: a row for each feature that occurs, of which a step moves only its own; "
        "auto is a table for fm, ftrl, and linear models of over 100,000 sparse features",
        [](Config& c, V v) { c.weights = v.choice(weight_forms()); }},
       {"no-bias", "", "off", "Leave the biases out",
        [](Config& c, V v) { c.bias = !v.boolean(); }}}};
}

FlagGroup column_flags() {
  return {"Tables (a column is a name, a number from 1, or last)",
          {{"label-column", "COLUMN", "auto",
            "auto is one named label, target or class; or else the last; or the first, if there is "
            "no header and only that could be classes",
            [](Config& c, V v) { c.data.table.label_column = v.text(); }},
           {"ignore-columns", "LIST", "", "Columns to leave out, separated by commas",
            [](Config& c, V v) { c.data.table.ignored = split(v.text(), ','); }},
           {"text-columns", "LIST", "", "Columns of categories, though they hold numbers",
            [](Config& c, V v) { c.data.table.text_columns = split(v.text(), ','); }},
           {"header", "yes|no", "auto", "Whether the first row names the columns",
            [](Config& c, V v) { c.data.table.header = v.boolean(); }},
           {"decimal", "MARK", "auto", "point or comma", [](Config& c, V v) {
              if (!v.is("point") && !v.is("comma")) v.refuse("point or comma");
              c.data.table.decimal_mark = v.is("point") ? '.' : ',';
            }}}};
}

FlagGroup fine_tuning_flags() {
  return {
      "Fine-tuning",
      {{"init-from", "PATH", "",
        "Start a new run from this checkpoint or run folder, with its model and scaling; or from "
        "a safetensors or HDF5 file of weights with PyTorch's names",
        [](Config& c, V v) { c.init_from = v.text(); }, kLaunch},
       {"new-head", "", "off", "Replace its output layer with a new one, for other labels",
        [](Config& c, V v) { c.new_head = v.boolean(); }, kLaunch},
       {"freeze", "LIST", "none",
        "Layers that keep their weights: their numbers, as in 0,2; or body, for all but the last",
        [](Config& c, V v) {
          if (!v.is("none")) c.frozen = split(v.text(), ',');
        }},
       {"dropout", "X", "",
        "The rate of the model's dropout layers; one that has none gets them after its hidden "
        "layers",
        [](Config& c, V v) { c.dropout = v.below_one(); }}}};
}

FlagGroup optimizer_flags() {
  return {
      "Optimizer",
      {{"algorithm", "NAME", "",
        "A preset of other flags, which win over it: " + format_list(presets().names()),
        [](Config& c, V v) {
          v.choice(presets());
          c.algorithm = v.text();
        }},
       {"optimizer", "NAME", "auto",
        format_list(optimizer_names()) + "; auto is adam, or adagrad for a table or --l1",
        set_optimizer},
       {"lr", "X", "auto",
        "The peak step size; auto is the optimizer's own: for adam 0.002, or 0.02 for a model with "
        "no hidden layer. With local steps it is theirs, and auto is 0.1 or less",
        [](Config& c, V v) { c.lr = v.non_negative(); }},
       {"schedule", "NAME", "auto",
        "How the step size decays over --epochs, or without that over --steps: " +
            format_list(decays().names()) + "; auto is linear, or constant for ftrl",
        [](Config& c, V v) { c.decay = v.choice(decays()); }},
       {"warmup", "STEPS", "auto",
        "Steps over which the step size rises; auto is 5% of the run, more with stale pushes, and "
        "none for the constant "
        "and inverse-sqrt schedules",
        [](Config& c, V v) { c.warmup = v.integer(0); }},
       {"batch", "N|all", "128", "Rows in each worker's batch",
        [](Config& c, V v) {
          c.batch = v.is("all") ? std::numeric_limits<std::int64_t>::max() : v.integer(1);
        }},
       {"l2", "X", "0", "The objective is the mean loss + X/2 times the squared norm",
        [](Config& c, V v) { c.optimizer.l2 = v.non_negative(); }},
       {"l1", "X", "0", "And + X times the sum of the absolute weights; for sgd, adagrad and ftrl",
        [](Config& c, V v) { c.optimizer.l1 = v.non_negative(); }},
       {"clip-norm", "X", "0", "Scale longer gradients down to this norm; 0 is off",
        [](Config& c, V v) { c.clip_norm = v.non_negative(); }},
       {"momentum", "X", "auto",
        "0.9 for momentum and nesterov; 0.98 for oaa; 0 for sgd and rmsprop",
        [](Config& c, V v) { c.optimizer.momentum = v.below_one(); }},
       {"beta1", "X", "auto", "Adam's decay of the mean gradient: 0.9, or more with stale pushes",
        [](Config& c, V v) { c.optimizer.beta1 = v.below_one(); }},
       {"beta2", "X", "auto", "Adam's decay of the mean square: 0.999",
        [](Config& c, V v) { c.optimizer.beta2 = v.below_one(); }},
       {"alpha", "X", "auto", "RMSprop's decay of the mean square: 0.99",
        [](Config& c, V v) { c.optimizer.alpha = v.below_one(); }},
       {"epsilon", "X", "auto", "Added to the root of the squares: 1e-8, or 1e-10 for adagrad",
        [](Config& c, V v) { c.optimizer.epsilon = v.positive(); }},
       {"weight-decay", "X", "auto", "AdamW's decoupled decay: 0.01",
        [](Config& c, V v) { c.optimizer.weight_decay = v.non_negative(); }},
       {"overshoot-momentum", "X", "auto",
        "OAA's momentum where the gradient opposes the motion: 0.96",
        [](Config& c, V v) { c.optimizer.overshoot_momentum = v.below_one(); }},
       {"gain-rate", "X", "auto", "How fast OAA's gains change: 0.01",
        [](Config& c, V v) { c.optimizer.gain_rate = v.fraction(); }},
       {"buffer", "N", "auto", "Pushes that FedBuff applies at once; auto is half the workers",
        [](Config& c, V v) { c.optimizer.buffer = v.integer(1); }},
       {"drop-after", "N", "auto", "FedBuff drops a push that is more buffers stale than this: 5",
        [](Config& c, V v) { c.optimizer.drop_after = v.integer(0); }},
       {"seed", "N", "1", "For the initial weights, the shuffles and dropout",
        [](Config& c, V v) { c.seed = v.integer(0); }}}};
}

FlagGroup push_flags() {
  return {
      "Pushes",
      {{"local-steps", "N|auto", "1",
        "SGD steps that a worker takes by itself for each push; auto adapts the count from 16, and "
        "auto:N from N",
        set_local_steps},
       {"server-lr", "X", "auto",
        "The optimizer's step size along what local steps moved; auto is 1 for sgd and oaa, and "
        "0.01 for adam",
        [](Config& c, V v) { c.local.server_lr = v.non_negative(); }},
       {"proximal", "X", "0", "How hard local steps are pulled back to the weights that were read",
        [](Config& c, V v) { c.local.proximal = v.non_negative(); }},
       {"lookahead", "X", "auto",
        "Reads get the weights that momentum will reach in X times their staleness; 0 is plain "
        "asynchrony",
        [](Config& c, V v) { c.lookahead = v.non_negative(); }},
       {"compress", "HOW", "none",
        "fp16, bf16, or topk:F for the largest share F of the entries; what is left out joins the "
        "next push",
        set_compression}}};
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
       {"target-accuracy", "X", "", "A fraction, on the validation data or else the test data",
        [](Config& c, V v) { c.target_accuracy = v.fraction(); }, kGoal},
       {"target-loss", "X", "", "The objective on all the training data",
        [](Config& c, V v) { c.target_loss = v.non_negative(); }, kGoal},
       {"metric", "NAME", "auto",
        "What makes a model the best, which best.h5 keeps: accuracy, auc, loss or mse on the test "
        "data, or train_loss; auto is accuracy, or the loss where that cannot decide",
        [](Config& c, V v) {
          c.metric = find_metric(v.text()).value_or("");
          if (c.metric.empty()) v.refuse("accuracy, auc, loss, mse or train_loss");
        }},
       {"patience", "N", "", "Evaluations in a row that do not beat the best --metric",
        [](Config& c, V v) { c.patience = v.integer(1); }},
       {"max-time", "TIME", "", "Seconds or H:MM:SS from launch; then save, and exit with 75",
        [](Config& c, V v) { c.max_time = v.duration(0); }, kLaunch},
       {"stop-before", "TIME", "auto",
        "Under Slurm, do likewise this long before the allocation ends; auto is 2:00, or a quarter "
        "of what is left if that is less",
        [](Config& c, V v) { c.stop_before = v.duration(0); }, kLaunch}}};
}

FlagGroup cluster_flags() {
  return {
      "Ranks",
      {{"servers", "N", "auto",
        "Ranks that only serve; hosts:N for every rank of the first N hosts; or colocated for a "
        "shard on every worker's rank; auto is one on "
        "each host that has several ranks",
        [](Config& c, V v) {
          c.servers.colocated = v.is("colocated");
          if (const std::optional<Value> hosts = v.after("hosts:")) {
            c.servers.hosts = hosts->integer(1);
          } else if (!c.servers.colocated) {
            c.servers.count = v.integer(1);
          }
        },
        kLaunch},
       {"max-server-memory", "SIZE", "auto",
        "Save and stop when a server's table would pass this; auto is 80% of its share of the "
        "spare memory",
        [](Config& c, V v) { c.max_server_memory = v.bytes(); }, kLaunch},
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
       {"tolerate-failures", "", "off",
        "Go on without a worker that is silent for --timeout; it needs mpirun --enable-recovery",
        [](Config& c, V v) { c.tolerate_failures = v.boolean(); }, kLaunch},
       {"timeout", "TIME", "120", "End the job if a rank is silent, or NCCL stalls, for this long",
        [](Config& c, V v) { c.timeout = v.duration(1); }, kLaunch},
       {"stall-timeout", "TIME", "1:00:00",
        "End the job if a live rank takes this long over loading, a step or an evaluation",
        [](Config& c, V v) { c.stall_timeout = v.duration(1); }, kLaunch}}};
}

FlagGroup output_flags() {
  return {
      "Output",
      {{"out", "DIR", "auto", "The run folder; auto is runs/DATE-TIME-PID",
        [](Config& c, V v) { c.out = v.text(); }, kLaunch},
       {"resume", "", "off", "Continue --out, or start afresh if it holds no checkpoint",
        [](Config& c, V v) { c.resume = v.boolean(); }, kLaunch},
       {"overwrite", "", "off", "Replace the run in --out",
        [](Config& c, V v) { c.overwrite = v.boolean(); }, kLaunch},
       {"checkpoint-every", "TIME", "60",
        "Between checkpoints; with 0, only the first and the last",
        [](Config& c, V v) { c.checkpoint_every = v.duration(0); }},
       {"keep-checkpoints", "N", "3",
        "The latest that are kept, beside the best; if one is damaged, --resume takes the one "
        "before",
        [](Config& c, V v) { c.keep_checkpoints = v.integer(1); }},
       {"eval-every", "EPOCHS", "auto",
        "Between evaluations; auto is 1, or enough to make 50 in all",
        [](Config& c, V v) { c.eval_every = v.positive(); }},
       {"max-metric-rows", "N", "10000", "Past this, a table's older rows merge in pairs",
        [](Config& c, V v) { c.max_metric_rows = v.integer(16); }},
       {"tensorboard", "", "off", "Also write the metrics as TensorBoard's event files, in --out",
        [](Config& c, V v) { c.tensorboard = v.boolean(); }},
       {"progress", "STYLE", "auto", "bar, lines or none; auto is a bar on a terminal",
        [](Config& c, V v) { c.progress = v.choice(progress_styles()); }, kLaunch},
       {"dry-run", "", "off", "Show the layout, memory and traffic, and stop",
        [](Config& c, V v) { c.dry_run = v.boolean(); }, kLaunch},
       {"config", "FILE", "", "Lines of flag = value; flags on the command line win",
        [](Config&, V v) { v.text(); }, kLaunch}}};
}

}  // namespace

const Flags& train_flags() {
  static const Flags flags({data_flags(), column_flags(), fine_tuning_flags(), optimizer_flags(),
                            push_flags(), stopping_flags(), cluster_flags(), selection_flags(),
                            oort_flags(), output_flags()});
  return flags;
}

Flag as_in_training(const char* name, std::string help) {
  Flag flag = train_flags().at(name);
  if (!help.empty()) flag.help = std::move(help);
  return flag;
}

}  // namespace drover
