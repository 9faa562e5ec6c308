// net: a model compiled by smelt for sm_90. This file is generated.
//
// A model holds the weights on one GPU, and any number of threads may share it. An instance holds an arena, and serves
// one thread and one run at a time. No function exits, throws, prints or changes the thread's current device.
#ifndef SMELT_MODEL_net_H
#define SMELT_MODEL_net_H

#include <stddef.h>
#include <stdint.h>

#define NET_API_VERSION 1
#define NET_SM 90
#define NET_VARIANT_COUNT 2
#define NET_INPUT_COUNT 1
#define NET_OUTPUT_COUNT 1
#define NET_ARENA_BYTES 163840
#define NET_ARENA_ALIGNMENT 256
#define NET_TENSOR_ALIGNMENT 16
#define NET_WEIGHT_BYTES 78848

// Input "x": f32 in the variant's shape
#define NET_INPUT_X_INDEX 0
#define NET_INPUT_X_NAME "x"
#define NET_INPUT_X_TYPE NET_FLOAT32
#define NET_MAX_INPUT_X_ELEMENTS 49152
#define NET_MAX_INPUT_X_BYTES 196608

// Output "y": f32 in the variant's shape
#define NET_OUTPUT_Y_INDEX 0
#define NET_OUTPUT_Y_NAME "y"
#define NET_OUTPUT_Y_TYPE NET_FLOAT32
#define NET_MAX_OUTPUT_Y_ELEMENTS 40
#define NET_MAX_OUTPUT_Y_BYTES 160

// Variant 0: batch=1
#define NET_VARIANT_BATCH_1 0
#define NET_VARIANT_BATCH_1_INPUT_X_RANK 4
#define NET_VARIANT_BATCH_1_INPUT_X_SHAPE {1, 3, 64, 64}
#define NET_VARIANT_BATCH_1_INPUT_X_ELEMENTS 12288
#define NET_VARIANT_BATCH_1_INPUT_X_BYTES 49152
#define NET_VARIANT_BATCH_1_OUTPUT_Y_RANK 2
#define NET_VARIANT_BATCH_1_OUTPUT_Y_SHAPE {1, 10}
#define NET_VARIANT_BATCH_1_OUTPUT_Y_ELEMENTS 10
#define NET_VARIANT_BATCH_1_OUTPUT_Y_BYTES 40

// Variant 1: batch=4
#define NET_VARIANT_BATCH_4 1
#define NET_VARIANT_BATCH_4_INPUT_X_RANK 4
#define NET_VARIANT_BATCH_4_INPUT_X_SHAPE {4, 3, 64, 64}
#define NET_VARIANT_BATCH_4_INPUT_X_ELEMENTS 49152
#define NET_VARIANT_BATCH_4_INPUT_X_BYTES 196608
#define NET_VARIANT_BATCH_4_OUTPUT_Y_RANK 2
#define NET_VARIANT_BATCH_4_OUTPUT_Y_SHAPE {4, 10}
#define NET_VARIANT_BATCH_4_OUTPUT_Y_ELEMENTS 40
#define NET_VARIANT_BATCH_4_OUTPUT_Y_BYTES 160

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum net_status {
  NET_OK = 0,
  NET_INVALID_ARGUMENT = 1,
  NET_INDEX_OUT_OF_RANGE = 2,  // A run met a bad index in its data. The instance stays usable.
  NET_BAD_WEIGHTS = 3,         // The weights file is missing, damaged or another model's.
  NET_NO_DEVICE = 4,           // No GPU, no driver, or too old a driver.
  NET_WRONG_DEVICE = 5,        // The GPU has another architecture.
  NET_BAD_LIBRARY = 6,         // cuDNN, or a library that it needs, is missing or has another version.
  NET_OUT_OF_MEMORY = 7,
  NET_FAILURE = 8  // Any other error of CUDA or cuDNN.
} net_status;

typedef enum net_type {
  NET_BOOL = 0,
  NET_INT8 = 1,
  NET_INT16 = 2,
  NET_INT32 = 3,
  NET_INT64 = 4,
  NET_UINT8 = 5,
  NET_UINT16 = 6,
  NET_UINT32 = 7,
  NET_UINT64 = 8,
  NET_FLOAT16 = 9,
  NET_BFLOAT16 = 10,
  NET_FLOAT32 = 11,
  NET_FLOAT64 = 12
} net_type;

typedef struct net_model net_model;
typedef struct net_instance net_instance;
typedef struct CUstream_st* net_stream;  // A cudaStream_t. NULL is the legacy default stream.

// Queries. They need no GPU, and their results live as long as the library.

typedef struct net_info {
  size_t size;  // Of this struct: later versions add fields at its end.
  const char* name;
  int api_version;
  int sm;
  int variant_count;
  int input_count;
  int output_count;
  int cudnn_version;  // Such as 91900, or 0 where cuDNN is not used.
  size_t arena_bytes;
  size_t arena_alignment;
  size_t weight_bytes;
} net_info;

// A row-major input or output.
typedef struct net_tensor_info {
  size_t size;  // Of this struct.
  const char* name;
  net_type type;
  int rank;
  const int64_t* shape;
  size_t bytes;
  size_t alignment;  // Of a device buffer.
} net_tensor_info;

const net_info* net_get_info(void);
// NULL where there is no such variant or index.
const net_tensor_info* net_get_input(int variant, int index);
const net_tensor_info* net_get_output(int variant, int index);
// The smallest variant whose inputs are on no axis shorter than the given shapes, or -1. There is one shape per input,
// of that input's rank; a NULL shape fits any.
int net_find_variant(const int64_t* const* input_shapes);
const char* net_status_name(net_status status);

// Models and instances. A create function gives a handle even when it fails, unless the host is out of memory: read its
// error, then destroy it. NULL options are the defaults. Destroying NULL does nothing.

typedef struct net_model_options {
  size_t size;               // Of this struct.
  int64_t device;            // -1: the thread's current device.
  const char* weights_path;  // A weights file to use in place of the model's own,
  const void* weights;       // or the contents of one. They are not needed once the model exists.
  size_t weights_bytes;
} net_model_options;
#define NET_MODEL_OPTIONS_INIT {sizeof(net_model_options), -1, NULL, NULL, 0}

net_status net_model_create(const net_model_options* options, net_model** model);
// Its instances stay usable: the weights are freed with the last of them.
void net_model_destroy(net_model* model);
const char* net_model_error(const net_model* model);

typedef struct net_instance_options {
  size_t size;  // Of this struct.
  void* arena;  // Device memory of the caller's, free for other uses between runs. NULL: the instance allocates it.
  size_t arena_bytes;
  int64_t host_runs;  // Not 0: reserve the device buffers that net_run_host copies through.
} net_instance_options;
#define NET_INSTANCE_OPTIONS_INIT {sizeof(net_instance_options), NULL, 0, 0}

net_status net_instance_create(const net_model* model, const net_instance_options* options, net_instance** instance);
// Its runs must have finished.
void net_instance_destroy(net_instance* instance);
// The message of the last call on this instance that failed, or "".
const char* net_instance_error(const net_instance* instance);

// Running. Nothing here allocates. `inputs` and `outputs` have one pointer per tensor, and may change from run to run.

// Puts one run on the stream, as one CUDA graph, and returns at once. The buffers are device memory; no output may
// overlap another buffer. While the stream is being captured, this is net_enqueue.
net_status net_run(net_instance* instance, int variant, const void* const* inputs, void* const* outputs,
                   net_stream stream);
// The same, launching the steps one by one.
net_status net_enqueue(net_instance* instance, int variant, const void* const* inputs, void* const* outputs,
                       net_stream stream);
// Copies the inputs from host memory, runs, copies the outputs back and waits. It needs the option host_runs.
net_status net_run_host(net_instance* instance, int variant, const void* const* inputs, void* const* outputs,
                        net_stream stream);
// Waits for the stream. NET_INDEX_OUT_OF_RANGE is reported once: here, by net_run_host, or by the next
// run, which is then not started.
net_status net_synchronize(net_instance* instance, net_stream stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}  // extern "C"

namespace smelt {
namespace net {

// Owns a net_model. Check status() before use.
class Model {
 public:
  explicit Model(const net_model_options* options = nullptr) noexcept { status_ = net_model_create(options, &handle_); }
  Model(Model&& other) noexcept : handle_(other.handle_), status_(other.status_) { other.handle_ = nullptr; }
  Model& operator=(Model&& other) noexcept {
    if (this == &other) return *this;
    net_model_destroy(handle_);
    handle_ = other.handle_;
    status_ = other.status_;
    other.handle_ = nullptr;
    return *this;
  }
  ~Model() { net_model_destroy(handle_); }

  net_status status() const noexcept { return status_; }
  const char* error() const noexcept { return net_model_error(handle_); }
  const net_model* handle() const noexcept { return handle_; }

 private:
  net_model* handle_ = nullptr;
  net_status status_;
};

// Owns a net_instance. Its status() is that of its creation, which repeats the model's if that failed.
class Instance {
 public:
  explicit Instance(const Model& model, const net_instance_options* options = nullptr) noexcept {
    status_ = net_instance_create(model.handle(), options, &handle_);
  }
  Instance(Instance&& other) noexcept : handle_(other.handle_), status_(other.status_) { other.handle_ = nullptr; }
  Instance& operator=(Instance&& other) noexcept {
    if (this == &other) return *this;
    net_instance_destroy(handle_);
    handle_ = other.handle_;
    status_ = other.status_;
    other.handle_ = nullptr;
    return *this;
  }
  ~Instance() { net_instance_destroy(handle_); }

  net_status run(const void* const* inputs, void* const* outputs, net_stream stream = nullptr,
                 int variant = 0) noexcept {
    return net_run(handle_, variant, inputs, outputs, stream);
  }
  net_status enqueue(const void* const* inputs, void* const* outputs, net_stream stream = nullptr,
                     int variant = 0) noexcept {
    return net_enqueue(handle_, variant, inputs, outputs, stream);
  }
  net_status run_host(const void* const* inputs, void* const* outputs, net_stream stream = nullptr,
                      int variant = 0) noexcept {
    return net_run_host(handle_, variant, inputs, outputs, stream);
  }
  net_status synchronize(net_stream stream = nullptr) noexcept { return net_synchronize(handle_, stream); }

  net_status status() const noexcept { return status_; }
  const char* error() const noexcept { return net_instance_error(handle_); }
  net_instance* handle() noexcept { return handle_; }

 private:
  net_instance* handle_ = nullptr;
  net_status status_;
};

}  // namespace net
}  // namespace smelt
#endif  // __cplusplus
#endif  // SMELT_MODEL_net_H
