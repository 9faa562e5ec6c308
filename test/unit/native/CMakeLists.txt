smelt_unit_test(native smelt_compile smelt_cuda_headers)
# The kernels' headers ask for unrolling in CUDA's way.
target_compile_options(unit_native PRIVATE -Wno-unknown-pragmas)
