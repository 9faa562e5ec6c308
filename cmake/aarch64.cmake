# A toolchain file that builds a generated folder for 64-bit Arm, such as a Jetson or a Grace, on an x86-64 machine:
#
#   cmake -S out -B build --toolchain aarch64.cmake -DTARGET_CUDA=/folder/with/arm/cuda && cmake --build build
#
# nvcc is this machine's. TARGET_CUDA has the CUDA runtime for Arm, of nvcc's major version, in `lib`.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc CACHE FILEPATH "")
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++ CACHE FILEPATH "")

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TARGET_CUDA)
get_filename_component(target_runtime "${TARGET_CUDA}/lib/libcudart_static.a" ABSOLUTE)
if(NOT EXISTS "${target_runtime}")
  message(FATAL_ERROR "TARGET_CUDA must name a folder with the CUDA runtime for Arm, and there is no ${target_runtime}")
endif()
set(TARGET_CUDA "${TARGET_CUDA}" CACHE PATH "The CUDA runtime for Arm")
# Otherwise FindCUDAToolkit would take the runtime that lies beside nvcc.
set(CUDA_CUDART "${target_runtime}" CACHE FILEPATH "")
set(CUDA_cudart_static_LIBRARY "${target_runtime}" CACHE FILEPATH "")
set(CUDAToolkit_rt_LIBRARY rt CACHE STRING "")
