// What every library of the mock cuDNN has.
#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>

size_t cudnnGetVersion(void) { return MOCK_VERSION; }

/// With MOCK_LACKS_PART: as the graph library of cuDNN 9.20.0.48 does, asks the loader for a part that the installation
/// lacks: by the full version, and then by any. Gives 0 where it gets one of another version.
int mock_load_optional_part(void) {
#ifdef MOCK_LACKS_PART
  static const char* volatile const name = "libcudnn_engines_tensor_ir.so";
  char path[64];
  snprintf(path, sizeof path, "%s.9.%d.0", name, MOCK_VERSION / 100 % 100);
  void* part = dlopen(path, RTLD_LAZY);
  snprintf(path, sizeof path, "%s.9", name);
  if (part == NULL) part = dlopen(path, RTLD_LAZY);
  return part == NULL || ((size_t (*)(void))dlsym(part, "cudnnGetVersion"))() == MOCK_VERSION;
#else
  return 1;
#endif
}
