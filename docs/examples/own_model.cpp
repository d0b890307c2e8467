// A layer of one's own, and a model that uses it:
//   mpirun -n 3 ./own_model train --data synthetic:images --model leaky
#include <drover/drover.h>

/// PReLU: each input has its own slope below zero.
class Prelu final : public drover::OwnLayer {
 public:
  Prelu(drover::Spec& /*arguments*/, std::size_t inputs) : width_(inputs) {}

  Sizes sizes() const override { return {.outputs = width_, .weights = width_}; }
  std::string torch() const override { return "nn.PReLU(" + std::to_string(width_) + ")"; }

  void forward(In slopes, In x, Out y) override {
    for (std::size_t i = 0; i < x.size(); ++i) y[i] = x[i] > 0 ? x[i] : slopes[i % width_] * x[i];
  }

  void backward(In slopes, In x, In dy, Out dslopes, Out dx) override {
    for (std::size_t i = 0; i < x.size(); ++i) {
      dx[i] = x[i] > 0 ? dy[i] : slopes[i % width_] * dy[i];
      if (x[i] < 0) dslopes[i % width_] += x[i] * dy[i];
    }
  }

 private:
  std::size_t width_;
};

int main(int argc, char** argv) {
  drover::register_layer<Prelu>("prelu");
  drover::register_model("leaky", "dense:64,prelu,dense:32,prelu");
  return drover::main(argc, argv);
}
