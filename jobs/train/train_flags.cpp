#include "drover/jobs/train/train_flags.h"

#include "drover/jobs/metrics/metric.h"
#include "drover/jobs/runtime/selection_flags.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/jobs/train/presets.h"
#include "drover/optim/local_step_control.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/row_optimizer.h"
#include "drover/workers/nn/architecture.h"

namespace drover {
namespace {

const Registry<Goal>& goals() {
  static const Registry<Goal> registry(
      "task", {{"classification", Goal::classification}, {"regression", Goal::regression}});
  return registry;
}

const Registry<LossKind>& losses() {
  static const Registry<LossKind> registry("loss",
                                           {{"mse", LossKind::squared_error},
                                            {"mae", LossKind::absolute_error},
                                            {"huber", LossKind::huber},
                                            {"poisson", LossKind::poisson},
                                            {"cross-entropy", LossKind::cross_entropy},
                                            {"multilabel", LossKind::binary_cross_entropy}});
  return registry;
}

void set_class_weights(TrainConfig& c, V v) {
  c.balances_classes = v.is("balanced");
  if (v.is("balanced") || v.is("none")) return;
  for (const std::string& pair : split(v.text(), ',')) {
    const std::size_t equals = pair.rfind('=');
    const double weight = parse_real(pair.substr(equals + 1)).value_or(-1);
    if (equals == std::string::npos || !is_weight(weight))
      v.refuse("balanced, or classes with weights of 0 or more, as in cat=1,dog=5");
    c.class_weights[pair.substr(0, equals)] = weight;
  }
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

void set_optimizer(TrainConfig& c, V v) {
  c.optimizer.name = v.text();
  if (update_rules().contains(v.text()) || row_rules().contains(v.text())) return;
  v.refuse(format_list(optimizer_names()));
}

void set_local_steps(TrainConfig& c, V v) {
  constexpr std::int64_t kFirstIfAdaptive = 16;
  const std::optional<Value> first = v.after("auto:");
  c.local.adaptive = first || v.is("auto");
  c.local.count = first ? first->integer(LocalStepControl::kFewest, LocalStepControl::kMost)
                  : v.is("auto") ? kFirstIfAdaptive
                                 : v.integer(1, 1'000'000);
}

FlagGroupOf<TrainConfig> data_group() {
  return {
      "Data and model",
      {data_flag("data"),
       {"test", "PATH", "", "Test data; a folder or synthetic data brings its own",
        [](TrainConfig& c, V v) { c.test.path = v.text(); }},
       data_flag("labels"),
       {"test-labels", "PATH", "", "Likewise for --test",
        [](TrainConfig& c, V v) { c.test.labels = v.text(); }},
       {"validation", "PATH", "",
        "Validation data, which chooses the best model so that the test data only scores it",
        [](TrainConfig& c, V v) { c.validation.path = v.text(); }},
       {"validation-labels", "PATH", "", "As --labels, for --validation",
        [](TrainConfig& c, V v) { c.validation.labels = v.text(); }},
       {"validation-split", "X", "",
        "Hold out this share of the rows as validation data; without other test data, they are "
        "that",
        [](TrainConfig& c, V v) { c.data.holdout.validation = v.below_one(); }},
       {"test-split", "X", "", "Hold out this share of the rows as test data",
        [](TrainConfig& c, V v) { c.data.holdout.test = v.below_one(); }},
       {"standardise", "yes|no", "auto",
        "Scale numeric targets, columns and float images by the training rows; auto is yes, or "
        "what --init-from was trained with",
        [](TrainConfig& c, V v) { c.data.standardise = v.boolean(); }},
       data_flag("format"),
       {"bytes", "KIND", "auto",
        "What unsigned bytes are: pixels, to be divided by 255, or numbers; auto is pixels in "
        "images and IDX files",
        [](TrainConfig& c, V v) {
          if (!v.is("pixels") && !v.is("numbers")) v.refuse("pixels or numbers");
          using Bytes = TableOptions::Bytes;
          c.data.table.bytes = v.is("pixels") ? Bytes::pixels : Bytes::numbers;
        }},
       data_flag("skip-unlabelled"),
       data_flag("image-size"),
       {"reader-version", "N", std::to_string(TableOptions::kReaderVersion),
        "1 reads files as they were read for runs that do not record it; a saved run keeps its own",
        [](TrainConfig& c, V v) {
          c.data.table.reader_version =
              static_cast<int>(v.integer(1, TableOptions::kReaderVersion));
        }},
       data_flag("max-data-memory"),
       {"model", "MODEL", "mlp:256,128",
        "linear (regression), logistic, softmax, fm:K, mlp:W,W..., cnn, resnet:N, deepfm:K:W,W..., "
        "dlrm:K:W,W..., kmeans:K, or a list of "
        "layers such as "
        "conv:16:3:pad=1,relu,maxpool:2,dense:64,tanh,dropout:0.2",
        [](TrainConfig& c, V v) {
          c.model = v.text();
          c.data.goal = goal_of(c.model);
        }},
       {"augment", "LIST", "none",
        "Random changes to training images: crop, which moves one by up to an eighth of its side, "
        "or crop:PIXELS; and flip, which mirrors it left to right",
        [](TrainConfig& c, V v) { c.augmentation = Augmentation::parse(v.text()); }},
       {"task", "TASK", "auto",
        "classification or regression; auto follows the model, or classifies whole-number labels",
        [](TrainConfig& c, V v) { c.goal = v.choice(goals()); }},
       {"loss", "NAME", "auto", format_list(losses().names()) + "; auto goes by the labels",
        [](TrainConfig& c, V v) { c.loss = v.choice(losses()); }},
       {"weights-from", "PATH", "", "An array with a weight for each row of --data",
        [](TrainConfig& c, V v) { c.data.weights = v.text(); }},
       {"class-weight", "LIST", "none",
        "Weights for training rows by their class, as in cat=1,dog=5; or balanced, so that each "
        "class counts the same",
        set_class_weights},
       {"weights", "FORM", "auto",
        "dense, or table: a row for each feature that occurs, of which a step moves only its own; "
        "auto is a table for ids, fm, ftrl, and linear models of over 100,000 sparse features",
        [](TrainConfig& c, V v) { c.weights = v.choice(weight_forms()); }},
       training_flag("no-bias")}};
}

FlagGroupOf<TrainConfig> column_group() {
  return {
      "Tables (a column is a name, a number from 1, or last; a list may have ranges, as in 2..9)",
      {{"label-column", "LIST", "auto",
        "One column, or several; auto is one named label, target or class; or else the last; or "
        "the first, if there is "
        "no header and only that could be classes",
        [](TrainConfig& c, V v) { c.data.table.label_column = v.text(); }},
       {"weight-column", "COLUMN", "", "How much each row counts",
        [](TrainConfig& c, V v) { c.data.table.weight_column = v.text(); }},
       {"ignore-columns", "LIST", "", "Columns to leave out, separated by commas",
        [](TrainConfig& c, V v) { c.data.table.ignored = split(v.text(), ','); }},
       {"text-columns", "LIST", "", "Columns of categories, though they hold numbers",
        [](TrainConfig& c, V v) { c.data.table.text_columns = split(v.text(), ','); }},
       {"id-columns", "LIST", "",
        "Columns of ids, as numbers or text; each id gets a row of a sparse table",
        [](TrainConfig& c, V v) { c.data.table.id_columns = split(v.text(), ','); }},
       {"list-separator", "C", "|", "The character between several ids in one cell, or space",
        [](TrainConfig& c, V v) {
          const std::string mark = v.is("space") ? " " : v.text();
          if (mark.size() != 1 || mark[0] < ' ' || mark[0] > '~')
            v.refuse("one ASCII character, or space");
          c.data.table.list_separator = mark[0];
        }},
       data_flag("header"),
       data_flag("decimal")}};
}

FlagGroupOf<TrainConfig> fine_tuning_group() {
  return {
      "Fine-tuning",
      {training_flag("init-from"),
       training_flag("new-head"),
       {"freeze", "LIST", "none",
        "Layers that keep their weights: their numbers, as in 0,2; or body, for all but the last",
        [](TrainConfig& c, V v) {
          if (!v.is("none")) c.frozen = split(v.text(), ',');
        }},
       {"dropout", "X", "",
        "The rate of the model's dropout layers; one that has none gets them after its hidden "
        "layers",
        [](TrainConfig& c, V v) { c.dropout = v.below_one(); }}}};
}

FlagGroupOf<TrainConfig> optimizer_group() {
  auto l2 = training_flag("l2",
                          "The objective is the mean loss + X/2 times the squared norm; auto is 0, "
                          "but for a sparse table, and for an MLP on a small table");
  l2.fallback = "auto";
  return {
      "Optimizer",
      {{"algorithm", "NAME", "",
        "A preset of other flags, which win over it: " + format_list(presets().names()),
        [](TrainConfig& c, V v) {
          v.choice(presets());
          c.algorithm = v.text();
        }},
       {"optimizer", "NAME", "auto",
        format_list(optimizer_names()) + "; auto is adam, or adagrad for a table or --l1",
        set_optimizer},
       training_flag("lr"),
       training_flag("schedule"),
       training_flag("warmup"),
       {"batch", "N|all", "auto",
        "Rows in each worker's batch; auto is 128, or as few as 16 for many workers without "
        "rounds, or up to 1,024 for a sparse table",
        [](TrainConfig& c, V v) {
          c.batch = v.is("all") ? std::numeric_limits<std::int64_t>::max() : v.integer(1);
        }},
       l2,
       {"factor-l2", "X", "auto",
        "The --l2 of a table's factors and dense layers; auto is --l2, if you give that",
        [](TrainConfig& c, V v) { c.optimizer.factor_l2 = v.non_negative(); }},
       {"l1", "X", "0", "And + X times the sum of the absolute weights; for sgd, adagrad and ftrl",
        [](TrainConfig& c, V v) { c.optimizer.l1 = v.non_negative(); }},
       training_flag("clip-norm"),
       training_flag("momentum"),
       training_flag("beta1"),
       training_flag("beta2"),
       training_flag("alpha"),
       training_flag("epsilon"),
       training_flag("weight-decay"),
       {"overshoot-momentum", "X", "auto",
        "OAA's momentum where the gradient opposes the motion: 0.96",
        [](TrainConfig& c, V v) { c.optimizer.overshoot_momentum = v.below_one(); }},
       {"gain-rate", "X", "auto", "How fast OAA's gains change: 0.01",
        [](TrainConfig& c, V v) { c.optimizer.gain_rate = v.fraction(); }},
       {"buffer", "N", "auto",
        "Pushes that fedbuff or delayed-nesterov gathers; auto is half the workers, or all",
        [](TrainConfig& c, V v) { c.optimizer.buffer = v.integer(1); }},
       {"drop-after", "N", "auto", "FedBuff drops a push that is more buffers stale than this: 5",
        [](TrainConfig& c, V v) { c.optimizer.drop_after = v.integer(0); }},
       job_flag("seed")}};
}

FlagGroupOf<TrainConfig> push_group() {
  return {
      "Pushes",
      {{"local-steps", "N|auto", "1",
        "Steps that a worker takes by itself for each push; auto adapts the count from 16, and "
        "auto:N from N",
        set_local_steps},
       {"local-optimizer", "NAME", "sgd",
        "For the local steps: sgd, adam or adamw. Each worker keeps its own state",
        [](TrainConfig& c, V v) {
          if (!v.is("sgd") && !v.is("adam") && !v.is("adamw")) v.refuse("sgd, adam or adamw");
          c.local.optimizer = v.text();
        }},
       push_flag("balance-steps"),
       push_flag("server-lr"),
       {"proximal", "X", "0", "How hard local steps are pulled back to the weights that were read",
        [](TrainConfig& c, V v) { c.local.proximal = v.non_negative(); }},
       push_flag("lookahead"),
       push_flag("compress"),
       push_flag("compress-replies")}};
}

FlagGroupOf<TrainConfig> stopping_group() {
  return {
      "When to stop (at the first that is met)",
      {{"epochs", "X", "auto",
        "Passes over the data, counted across the job; without --steps, auto is 10, or as many as "
        "make 2,000 steps, or fewer for a sparse table on many rows",
        [](TrainConfig& c, V v) { c.epochs = v.positive(); }, kGoal},
       training_flag("steps"),
       {"target-accuracy", "X", "", "A fraction, on the validation data or else the test data",
        [](TrainConfig& c, V v) { c.target_accuracy = v.fraction(); }, kGoal},
       {"target-loss", "X", "", "The objective on all the training data",
        [](TrainConfig& c, V v) { c.target_loss = v.non_negative(); }, kGoal},
       {"metric", "NAME", "auto",
        "What makes a model the best, which best.h5 keeps: accuracy, auc, loss, mse, mae or r2 on "
        "the "
        "validation data or else the test data, or train_loss; auto is accuracy, or the loss where "
        "that cannot decide",
        [](TrainConfig& c, V v) {
          c.metric = find_metric(v.text()).value_or("");
          if (c.metric.empty()) v.refuse("accuracy, auc, loss, mse, mae, r2 or train_loss");
        }},
       {"patience", "N", "", "Evaluations in a row that do not beat the best --metric",
        [](TrainConfig& c, V v) { c.patience = v.integer(1); }},
       {"min-improvement", "X", "auto",
        "For k-means on all the rows: the share by which a step must lower the inertia; auto is "
        "0.0001",
        [](TrainConfig& c, V v) { c.min_improvement = v.below_one(); }},
       job_flag("max-time"),
       job_flag("stop-before")}};
}

FlagGroupOf<TrainConfig> cluster_group() {
  return {"Ranks",
          {training_flag("servers"),
           {"max-server-memory", "SIZE", "auto",
            "Save and stop when a server's table would pass this; auto is 80% of its share of the "
            "spare memory",
            [](TrainConfig& c, V v) { c.max_server_memory = v.bytes(); }, kLaunch},
           {"min-count", "N", "1",
            "A key gets a row of a table once it has been in N steps of one epoch",
            [](TrainConfig& c, V v) { c.min_count = v.integer(1, 1'000'000); }},
           {"evict-after", "STEPS", "",
            "Remove a table's rows that have not been trained for this long",
            [](TrainConfig& c, V v) { c.evict_after = v.integer(1); }},
           push_flag("sync"),
           push_flag("max-staleness"),
           push_flag("group-size"),
           job_flag("device"),
           job_flag("workers-per-gpu"),
           job_flag("math"),
           job_flag("threads"),
           job_flag("server-threads"),
           job_flag("shared-memory"),
           job_flag("tolerate-failures"),
           job_flag("timeout"),
           job_flag("stall-timeout")}};
}

FlagGroupOf<TrainConfig> output_group() {
  return {"Output",
          {job_flag("out"),
           job_flag("resume"),
           job_flag("overwrite"),
           training_flag("checkpoint-every"),
           training_flag("keep-checkpoints"),
           training_flag("checkpoint-parts"),
           {"eval-every", "EPOCHS", "auto",
            "Between evaluations; auto is 1, or enough to make 50 in all",
            [](TrainConfig& c, V v) { c.eval_every = v.positive(); }},
           training_flag("max-metric-rows"),
           training_flag("tensorboard"),
           job_flag("progress"),
           job_flag("dry-run"),
           job_flag("config")}};
}

}  // namespace

const FlagTable<TrainConfig>& train_flags() {
  static const FlagTable<TrainConfig> flags{
      data_group(),     column_group(),  fine_tuning_group(), optimizer_group(), push_group(),
      stopping_group(), cluster_group(), selection_flags(),   oort_flags(),      output_group()};
  return flags;
}

}  // namespace drover
