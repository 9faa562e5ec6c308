// What NAME_get_functions gives, without the model's name. templates/project/header.h.inja has the original.
#pragma once

#include <cstddef>
#include <cstdint>

namespace smelt::serving::api {

constexpr int kVersion = 1;

struct Model;
struct Instance;
struct State;
using Stream = void*;

enum class Status : int { Ok = 0, InvalidArgument = 1, IndexOutOfRange = 2, PastBound = 9 };

struct Info {
  size_t size;
  const char* name;
  int api_version;
  int sm;
  int variant_count;
  int input_count;
  int output_count;
};

struct TensorInfo {
  size_t size;
  const char* name;
  int type;
  int rank;
  const int64_t* shape;
  size_t bytes;
};

struct ModelOptions {
  size_t size = sizeof(ModelOptions);
  int64_t device = -1;
};

struct Functions {
  using Run = Status (*)(Instance*, int variant, const void* const* inputs, void* const* outputs, Stream);

  size_t size;
  int api_version;
  const Info* (*get_info)();
  const TensorInfo* (*get_input)(int variant, int index);
  const TensorInfo* (*get_output)(int variant, int index);
  int (*find_variant)(const int64_t* const* input_shapes);
  const char* (*status_name)(Status);
  Status (*model_create)(const ModelOptions*, Model**);
  void (*model_destroy)(Model*);
  const char* (*model_error)(const Model*);
  Status (*instance_create)(const Model*, const void* options, Instance**);
  void (*instance_destroy)(Instance*);
  const char* (*instance_error)(const Instance*);
  Run run;
  Run enqueue;
  Run run_host;
  Status (*run_among)(Instance*, int variant, const void* const* inputs, void* const* outputs, Stream,
                      const Stream* others, int other_count);
  Status (*synchronize)(Instance*, Stream);
};

/// The table of a model with bounded dimensions or state, as far as the backend uses it.
struct BoundedFunctions : Functions {
  Status (*prepare)(Instance*, State*, const int64_t* const* input_shapes, int* variant);
  const int64_t* (*get_input_shape)(const Instance*, int index);
  const int64_t* (*get_output_shape)(const Instance*, int index);
  const TensorInfo* (*get_state)(int index);
  Status (*state_create)(const Model*, State**);
  void (*state_destroy)(State*);
  const char* (*state_error)(const State*);
  Status (*state_reset)(State*, Stream);
  Status (*state_copy)(State*, State* source, Stream);
  int64_t (*state_length)(const State*);
  Status (*state_roll_back)(State*, int64_t length);
};

}  // namespace smelt::serving::api
