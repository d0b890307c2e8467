// The CUDA module's entry point, and the kernels of every folder, built for the GPU.
#include <string_view>

#include "drover/core/cuda/backend.h"
#include "drover/core/cuda/launch.cuh"
#include "drover/optim/local_step.h"
#include "drover/optim/rules.h"
#include "drover/rl/algorithms/a3c/n_step_return.h"
#include "drover/rl/algorithms/dqn/double_q.h"
#include "drover/rl/algorithms/es/es_gradient.h"
#include "drover/rl/algorithms/impala/vtrace.h"
#include "drover/rl/algorithms/ppo/clipped_loss.h"
#include "drover/rl/algorithms/ppo/gae.h"
#include "drover/rl/policy/observation_kernels.h"
#include "drover/workers/cluster/cluster_kernels.h"
#include "drover/workers/data/gather_kernel.h"
#include "drover/workers/nn/layer_kernels.h"
#include "drover/workers/nn/loss_kernels.h"
#include "drover/workers/nn/lstm_kernels.h"
#include "drover/workers/sparse/embedding_kernels.h"
#include "drover/workers/sparse/fm_kernels.h"

namespace drover {
namespace {

struct AddRule {
  cuda::KernelTable& table;

  template <class Rule>
  void operator()(const char*, std::type_identity<Rule>) const {
    cuda::add_kernels<UpdateKernel<Rule>, JudgedUpdateKernel<Rule>>(table);
  }
};

template <class... Functions>
void add_activations(cuda::KernelTable& table) {
  cuda::add_kernels<layers::ActivateKernel<Functions>..., layers::ChainKernel<Functions>...>(table);
}

void add_rl_kernels(cuda::KernelTable& table) {
  using namespace rl;
  cuda::add_kernels<ObserveKernel<std::uint8_t>, ObserveKernel<float>, StackKernel, MaskKernel>(
      table);
  cuda::add_kernels<FinalValueKernel, ActorCriticKernel<Vtrace<float>>,
                    ActorCriticKernel<NStepReturn<float>>, TargetKernel<Vtrace<float>>,
                    TargetKernel<Gae<float>>>(table);
  cuda::add_kernels<AdvantageMomentsKernel, ClippedLossKernel, DoubleQKernel, PerturbKernel,
                    EsGradientKernel>(table);
}

cuda::KernelTable all_kernels() {
  using namespace layers;
  cuda::KernelTable table;
  for_each_rule(AddRule{table});
  cuda::add_kernels<JudgeKernel, GatherKernel<std::uint8_t>, GatherKernel<float>, DensifyKernel,
                    StandardiseKernel, AugmentKernel>(table);
  cuda::add_kernels<LossKernel<MeanOf<SquaredError>>, LossKernel<MeanOf<AbsoluteError>>,
                    LossKernel<MeanOf<Huber>>, LossKernel<MeanOf<Poisson>>,
                    LossKernel<MeanOf<BinaryCrossEntropy>>, LossKernel<SoftmaxCrossEntropy>>(table);
  add_activations<ReluFunction, TanhFunction, SigmoidFunction, SiluFunction, GeluFunction>(table);
  cuda::add_kernels<DropoutKernel, ReframeKernel, ShortcutKernel, ShortcutChainKernel,
                    AveragePoolKernel<false>, AveragePoolKernel<true>, SplitSumsKernel>(table);
  cuda::add_kernels<ColumnSumsKernel<batch_norm::SpreadTerms>, batch_norm::MeasureKernel,
                    batch_norm::RecallKernel, batch_norm::ForwardKernel,
                    ColumnSumsKernel<batch_norm::GradientTerms>, batch_norm::BackwardKernel>(table);
  cuda::add_kernels<layer_norm::ForwardKernel, ColumnSumsKernel<layer_norm::GradientTerms>,
                    layer_norm::BackwardKernel>(table);
  cuda::add_kernels<LocalStepKernel, AddKernel, ScaleKernel>(table);
  cuda::add_kernels<fm::SquareFactors, fm::Predict, fm::SpreadGradient, fm::DropSelfTerms>(table);
  cuda::add_kernels<embedding::Concatenate, embedding::ConcatenateBackward, embedding::DotPairs,
                    embedding::DotPairsBackward>(table);
  cuda::add_kernels<CopyColumns, lstm::ForwardKernel, lstm::BackwardKernel>(table);
  cuda::add_kernels<kmeans::OriginKernel, kmeans::PrepareKernel, kmeans::ShiftKernel,
                    kmeans::NearestKernel, kmeans::MembersKernel, kmeans::CountKernel,
                    kmeans::AccumulateKernel, kmeans::OffsetKernel>(table);
  add_rl_kernels(table);
  return table;
}

}  // namespace
}  // namespace drover

const drover::GpuBackend* drover_gpu_backend(const char* version) {
  if (std::string_view(version) != DROVER_VERSION) return nullptr;
  static const auto backend = drover::cuda::make_backend(drover::all_kernels());
  return backend.get();
}
