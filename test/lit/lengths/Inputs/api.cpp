// The C API of samples::with_state, through its C++ wrapper.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "net.h"

#define EXPECT(condition) ((condition) ? void() : (std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)))

size_t allocations = 0;

void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}

using Floats = std::vector<float>;
using smelt::net::State;

namespace {

const net_instance_options kOptions{sizeof kOptions, nullptr, 0, 1};

struct Checks {
  smelt::net::Model model;
  smelt::net::Instance instance{model, &kOptions};
  int variant = -1;

  net_status prepare(State& state, int64_t length) {
    const int64_t* shapes[] = {&length};
    return instance.prepare(state, shapes, &variant);
  }

  bool says(const char* message, const char* part) { return std::strstr(message, part) != nullptr; }

  /// On "device" memory, where what follows the output must stay as it is.
  Floats run(State& state, const Floats& x, cudaStream_t stream = nullptr) {
    const size_t before = allocations;
    EXPECT(prepare(state, x.size()) == NET_OK && allocations == before);
    const int64_t count = instance.output_shape(0)[0];
    Floats y(count + 1, -7);
    const void* inputs[] = {x.empty() ? nullptr : x.data()};
    void* outputs[] = {y.data()};
    EXPECT(instance.run(inputs, outputs, stream, variant) == NET_OK && instance.synchronize(stream) == NET_OK);
    EXPECT(y.back() == -7);
    y.pop_back();
    return y;
  }

  void grow_copy_and_roll_back() {
    State a(model), b(model);
    EXPECT(a.length() == 0 && run(a, {}).empty());
    EXPECT(run(a, {1, 2}) == (Floats{1, 2}) && variant == NET_VARIANT_SEQ_4);
    EXPECT(run(a, {5}) == (Floats{4, 5, 8}) && variant == NET_VARIANT_SEQ_1);  // The sum is now 3.
    EXPECT(run(b, {9}) == Floats{9} && a.length() == 3);
    EXPECT(b.copy_from(a) == NET_OK && a.roll_back(2) == NET_OK);
    EXPECT(run(a, {6}) == (Floats{4, 5, 9}) && run(b, {7}) == (Floats{4, 5, 8, 10}));
    EXPECT(a.roll_back(1) == NET_INVALID_ARGUMENT && says(a.error(), "overwritten at 2"));
    EXPECT(a.roll_back(4) == NET_INVALID_ARGUMENT && a.length() == 3);
    EXPECT(a.reset() == NET_OK && run(a, {3}) == Floats{3});
  }

  void write_and_read() {
    State state(model);
    const int64_t shape[] = {2, 2}, too_wide[] = {2, 4};
    const Floats gain{1, 2, 3, 4};
    Floats back(4);
    EXPECT(state.shape(NET_STATE_GAIN_INDEX)[0] == 2 && state.shape(NET_STATE_GAIN_INDEX)[1] == 0);
    EXPECT(state.write(NET_STATE_GAIN_INDEX, shape, gain.data()) == NET_OK);
    EXPECT(state.write(NET_STATE_GAIN_INDEX, too_wide, gain.data()) == NET_PAST_BOUND);
    EXPECT(state.write(NET_STATE_COUNT, shape, gain.data()) == NET_INVALID_ARGUMENT);
    EXPECT(state.read(NET_STATE_GAIN_INDEX, back.data()) == NET_OK && back == gain);
    EXPECT(run(state, {1}) == Floats{74});
    EXPECT(net_get_state(NET_STATE_GAIN_INDEX)->shape[1] == 3 && net_get_state(NET_STATE_COUNT) == nullptr);
  }

  void fill_up() {
    State state(model);
    alignas(16) float x[4] = {1}, y[12] = {};
    const void* inputs[] = {x};
    void* outputs[] = {y};
    EXPECT(prepare(state, 5) == NET_PAST_BOUND && says(instance.error(), "\"seq\" past its bound of 4"));
    EXPECT(instance.run(inputs, outputs) == NET_INVALID_ARGUMENT && instance.output_shape(0) == nullptr);
    EXPECT(prepare(state, -1) == NET_INVALID_ARGUMENT && says(instance.error(), "negative"));
    EXPECT(prepare(state, 1) == NET_OK);
    for (int step = 0; step < 9; ++step, ++x[0]) {
      const auto function = step % 2 == 0 ? net_run_host : net_enqueue;
      EXPECT(function(instance.handle(), variant, inputs, outputs, nullptr) == NET_OK &&
             instance.synchronize() == NET_OK);
      EXPECT(instance.output_shape(0)[0] == step + 1 && y[step] == x[0]);
    }
    EXPECT(instance.run(inputs, outputs, nullptr, variant) == NET_PAST_BOUND && state.length() == 9);
    EXPECT(prepare(state, 1) == NET_PAST_BOUND && says(instance.error(), "state \"cache\" is 9"));
    EXPECT(state.roll_back(8) == NET_OK && prepare(state, 3) == NET_INVALID_ARGUMENT &&
           says(instance.error(), "too many"));
    EXPECT(run(state, {0}) == (Floats{1, 2, 3, 4, 5, 6, 7, 8, 0}));
  }

  /// The mock runs a stream's work only when something waits for it.
  void use_streams() {
    cudaStream_t first = nullptr, second = nullptr;
    cudaStreamCreateWithFlags(&first, 0);
    cudaStreamCreateWithFlags(&second, 0);
    alignas(16) float x[4] = {4}, y[12] = {};
    const void* inputs[] = {x};
    void* outputs[] = {y};
    {
      State state(model);
      EXPECT(prepare(state, 1) == NET_OK && instance.run(inputs, outputs, first, variant) == NET_OK);
      float cached = 0;
      EXPECT(state.read(NET_STATE_CACHE_INDEX, &cached, second) == NET_OK && cached == 4);

      cudaGraph_t graph = nullptr;
      cudaStreamBeginCapture(first, cudaStreamCaptureModeRelaxed);
      EXPECT(instance.run(inputs, outputs, first, variant) == NET_INVALID_ARGUMENT &&
             says(instance.error(), "capture"));
      EXPECT(state.reset(first) == NET_INVALID_ARGUMENT && state.length() == 1);
      cudaStreamEndCapture(first, &graph);
    }
    EXPECT(instance.run(inputs, outputs, first, variant) == NET_INVALID_ARGUMENT &&
           says(instance.error(), "destroyed"));
  }

  void all() {
    EXPECT(instance.status() == NET_OK && NET_INPUT_COUNT == 1 && NET_OUTPUT_COUNT == 1);
    EXPECT(instance.prepare(nullptr) == NET_INVALID_ARGUMENT && says(instance.error(), "needs a state"));
    smelt::net::Model other;
    State foreign(other);
    EXPECT(prepare(foreign, 1) == NET_INVALID_ARGUMENT && says(instance.error(), "different models"));
    EXPECT(net_get_functions()->state_read == net_state_read);
    grow_copy_and_roll_back();
    write_and_read();
    fill_up();
    use_streams();
  }
};

}  // namespace

int main() {
  Checks().all();
  std::puts("the API works");
}
