// Runs `selection` through its C API at changing lengths. A run may allocate no device memory.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "selection.h"

#define EXPECT(condition) ((condition) ? void() : (std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)))

namespace {

int allocations = 0;

void* on_device(size_t bytes) {
  void* memory = nullptr;
  EXPECT(cudaMalloc(&memory, bytes) == cudaSuccess);
  return memory;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap gives these names.
extern "C" cudaError_t __real_cudaMalloc(void** memory, size_t bytes);
extern "C" cudaError_t __wrap_cudaMalloc(void** memory, size_t bytes) {
  ++allocations;
  return __real_cudaMalloc(memory, bytes);
}
// NOLINTEND(bugprone-reserved-identifier)

int main() {
  smelt::selection::Model model;
  smelt::selection::Instance instance(model);
  void* input = on_device(SELECTION_INPUT_X_BYTES);
  void* outputs[SELECTION_OUTPUT_COUNT];
  for (int index = 0; index < SELECTION_OUTPUT_COUNT; ++index)
    outputs[index] = on_device(selection_get_output(0, index)->bytes);
  const int before = allocations;
  EXPECT(before > 1 + SELECTION_OUTPUT_COUNT);

  for (const int count : {140, 0, 17, 1}) {
    std::vector<float> x(SELECTION_INPUT_X_ELEMENTS, -1);
    std::fill_n(x.begin(), count, 2);
    EXPECT(cudaMemcpyAsync(input, x.data(), SELECTION_INPUT_X_BYTES, cudaMemcpyDefault, nullptr) == cudaSuccess);
    EXPECT(instance.run(&input, outputs, nullptr) == SELECTION_OK);
    EXPECT(instance.output_shape(SELECTION_OUTPUT_PICKED_INDEX)[0] == SELECTION_OUTPUT_PICKED_ELEMENTS);
    EXPECT(instance.synchronize(nullptr) == SELECTION_OK);
    EXPECT(instance.output_shape(SELECTION_OUTPUT_PICKED_INDEX)[0] == count);
    EXPECT(cudaMemcpyAsync(x.data(), outputs[SELECTION_OUTPUT_PICKED_INDEX], SELECTION_OUTPUT_PICKED_BYTES,
                           cudaMemcpyDefault, nullptr) == cudaSuccess);
    EXPECT(cudaStreamSynchronize(nullptr) == cudaSuccess);
    EXPECT(std::count(x.begin(), x.begin() + count, 2) == count &&
           std::count(x.begin() + count, x.end(), 0) == 140 - count);
  }
  EXPECT(allocations == before);
  std::puts("no run allocates");
}
