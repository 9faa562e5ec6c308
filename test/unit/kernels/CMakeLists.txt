smelt_unit_test(kernels smelt_compile)
# The kernels' headers ask for unrolling in CUDA's way.
target_compile_options(unit_kernels PRIVATE -Wno-unknown-pragmas)
