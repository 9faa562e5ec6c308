#include "compiler/backends/gpu/nvrtc.h"

#include <gtest/gtest.h>

#include "compiler/tune/inspector.h"
#include "test/unit/tune/host_device.h"

namespace smelt {
namespace {

KernelCode kernel_with(const std::string& body) {
  return {"probe", "SMELT_KERNEL(32) probe(int* x) { " + body + " }", "kernels/device/common.cuh"};
}

class Nvrtc : public testing::Test {
 protected:
  Nvrtc() { setenv("SMELT_CACHE_DIR", cache_.path().c_str(), 1); }

  TemporaryDirectory cache_;
};

TEST_F(Nvrtc, GivesACubinAndItsResourcesFromTheCacheToo) {
  const KernelCode kernel =
      kernel_with("int a[64]; for (int i = 0; i < 64; ++i) a[x[i] & 63] = i; x[0] = a[x[64] & 63];");
  for (int turn = 0; turn < 2; ++turn) {
    const CompiledKernel compiled = KernelCompiler(GpuModel::typical(80), "").compile(kernel);
    EXPECT_TRUE(compiled.cubin.starts_with("\177ELF"));
    EXPECT_GT(compiled.registers, 0);
    EXPECT_EQ(compiled.stack_bytes, 256);
    EXPECT_EQ(compiled.spilled_bytes, 0);
  }
}

TEST_F(Nvrtc, AssemblesAnOlderArchitecturesPtxForAStandIn) {
  const KernelCode kernel = kernel_with("static_assert(__CUDA_ARCH__ == 750); *x = 1;");
  const std::string cubin = KernelCompiler(GpuModel::typical(90).standing_in_for(75), "").compile(kernel).cubin;
  EXPECT_NE(cubin.find("-arch sm_90"), std::string::npos);
}

TEST_F(Nvrtc, CompilesTheTunersOwnKernels) {
  struct CompilingDevice : HostDevice {
    Launcher load(const KernelCode& kernel) override {
      compiled +=
          KernelCompiler(GpuModel::typical(75), "").compile(kernel).cubin.find(kernel.name) != std::string::npos;
      return [](const std::vector<void*>& /*arguments*/) {};
    }
    int compiled = 0;
  } device;
  Inspector inspector(device);
  Difference difference;
  inspector.evict_cache();
  for (const DType type : {DType::F16, DType::F64, DType::Bool})
    inspector.compare(type, 1e-5, nullptr, nullptr, 0, difference);
  EXPECT_EQ(device.compiled, 4);
}

}  // namespace
}  // namespace smelt
