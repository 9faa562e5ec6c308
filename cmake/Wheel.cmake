# pip cannot install the C++ libraries that smelt is built with. Unless CMAKE_PREFIX_PATH has them, they come from
# conda-forge as they do for ./dev.
find_package(ONNX CONFIG QUIET NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_SYSTEM_PATH)
if(NOT ONNX_FOUND)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/dev libraries OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" folders "${folders}")
  list(POP_FRONT folders libraries CUDAToolkit_ROOT CUDNN_ROOT)
  list(APPEND CMAKE_PREFIX_PATH ${libraries})
endif()
