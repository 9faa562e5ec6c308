// app WEIGHTS...: checks the queries of a model with four variants, and prints what it makes of each weights file.
#undef NDEBUG
#include <assert.h>
#include <net.h>
#include <stdio.h>
#include <string.h>

static int find(int64_t batch, int64_t width) {
  const int64_t shape[] = {batch, 1, 4, width};
  const int64_t* shapes[] = {shape};
  return net_find_variant(shapes);
}

int main(int argc, char** argv) {
  assert(net_get_info()->variant_count == 4);
  assert(find(1, 3) == NET_VARIANT_WIDTH_4_BATCH_1 && find(2, 4) == NET_VARIANT_WIDTH_4_BATCH_8);
  assert(find(1, 5) == NET_VARIANT_WIDTH_12_BATCH_1 && find(8, 12) == NET_VARIANT_WIDTH_12_BATCH_8);
  assert(find(9, 1) == -1 && find(1, 13) == -1);
  const int64_t shape[] = NET_VARIANT_WIDTH_12_BATCH_1_OUTPUT_Y_SHAPE;
  assert(memcmp(net_get_output(find(1, 5), NET_OUTPUT_Y_INDEX)->shape, shape, sizeof shape) == 0);
  assert(net_get_input(find(8, 12), 0)->bytes == NET_MAX_INPUT_X_BYTES);

  for (int at = 1; at < argc; ++at) {
    net_model_options options = NET_MODEL_OPTIONS_INIT;
    options.weights_path = argv[at];
    net_model* model = NULL;
    printf("%s: %s\n", argv[at], net_status_name(net_model_create(&options, &model)));
    net_model_destroy(model);
  }
  return 0;
}
