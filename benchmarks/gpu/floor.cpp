// The least that an MLP's step can cost with cuBLAS: its matrix products, and nothing else.
//   floor STEPS fp32|tf32 BATCH WIDTH WIDTH...    prints the seconds of a step

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

namespace {

/// Both libraries call success 0.
void check(int status) {
  if (status == 0) return;
  std::cerr << "floor: CUDA or cuBLAS returned " << status << '\n';
  std::_Exit(1);
}

/// Lives as long as the process. It is not zero, because a GPU multiplies zeros at a higher clock.
float* matrix(int rows, int columns, cudaStream_t stream) {
  void* address = nullptr;
  const std::size_t bytes = sizeof(float) * rows * columns;
  check(cudaMalloc(&address, bytes));
  check(cudaMemsetAsync(address, 0x3c, bytes, stream));
  return static_cast<float*>(address);
}

struct Layer {
  int in, out;
  float *x, *w, *y, *dx, *dw, *dy;
};

void step(cublasHandle_t blas, const std::vector<Layer>& layers, int batch) {
  constexpr float kOne = 1;
  constexpr float kZero = 0;
  for (const Layer& l : layers) {
    check(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, l.out, batch, l.in, &kOne, l.w, l.out, l.x,
                      l.in, &kZero, l.y, l.out));
    check(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_T, l.out, l.in, batch, &kOne, l.dy, l.out, l.x,
                      l.in, &kZero, l.dw, l.out));
    if (&l == &layers.front()) continue;  // The data needs no gradient.
    check(cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, l.in, batch, l.out, &kOne, l.w, l.out, l.dy,
                      l.out, &kZero, l.dx, l.in));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() < 6) {
    std::cerr << "Usage: floor STEPS fp32|tf32 BATCH WIDTH WIDTH...\n";
    return 2;
  }
  const int steps = std::stoi(words[1]);
  const int batch = std::stoi(words[3]);

  cudaStream_t stream = nullptr;
  cublasHandle_t blas = nullptr;
  check(cudaSetDevice(0));
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cublasCreate(&blas));
  check(cublasSetStream(blas, stream));
  check(cublasSetMathMode(blas,
                          words[2] == "tf32" ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH));
  std::vector<Layer> layers;
  for (std::size_t i = 4; i + 1 < words.size(); ++i) {
    const int in = std::stoi(words[i]);
    const int out = std::stoi(words[i + 1]);
    layers.push_back({in, out, matrix(batch, in, stream), matrix(in, out, stream),
                      matrix(batch, out, stream), matrix(batch, in, stream),
                      matrix(in, out, stream), matrix(batch, out, stream)});
  }

  std::chrono::duration<double> elapsed{};
  for (int pass = 0; pass < 2; ++pass) {  // The first warms up.
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < steps; ++i) step(blas, layers, batch);
    check(cudaStreamSynchronize(stream));
    elapsed = std::chrono::steady_clock::now() - start;
  }
  std::cout << elapsed.count() / steps << '\n';
}
