// Describes a model called net and runs its first variant on zeros. Its status is 3 where that fails.
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

enum { kMostPorts = 8 };

static net_status run(const net_info* info) {
  const net_model_options model_options = NET_MODEL_OPTIONS_INIT;
  net_model* model = NULL;
  net_status status = net_model_create(&model_options, &model);
  net_instance_options options = NET_INSTANCE_OPTIONS_INIT;
  options.host_runs = 1;
  net_instance* instance = NULL;
  if (status == NET_OK) status = net_instance_create(model, &options, &instance);

  const void* inputs[kMostPorts] = {NULL};
  void* outputs[kMostPorts] = {NULL};
  for (int i = 0; i < info->input_count; ++i) inputs[i] = calloc(net_get_input(0, i)->bytes, 1);
  for (int i = 0; i < info->output_count; ++i) outputs[i] = calloc(net_get_output(0, i)->bytes, 1);
  if (status == NET_OK) status = net_run_host(instance, 0, inputs, outputs, NULL);
  if (status == NET_OK) status = net_synchronize(instance, NULL);
  net_instance_destroy(instance);
  net_model_destroy(model);
  return status;
}

int main(void) {
  const net_info* info = net_get_info();
  printf("%s: API %d, sm_%d, %zu bytes of weights\n", info->name, info->api_version, info->sm, info->weight_bytes);
  for (int variant = 0; variant < info->variant_count; ++variant) {
    const net_tensor_info* input = net_get_input(variant, 0);
    const net_tensor_info* output = net_get_output(variant, 0);
    printf("variant %d: %s has %zu bytes of type %d, %s has %zu\n", variant, input->name, input->bytes,
           (int)input->type, output->name, output->bytes);
  }
  const net_status status = run(info);
  printf("status %d\n", (int)status);
  return status == NET_OK ? 0 : 3;
}
