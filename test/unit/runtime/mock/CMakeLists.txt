# A stand-in for the CUDA Toolkit and cuDNN that runs on the CPU, laid out in build/test/mock as the real ones are:
#   cuda/         with CUDAToolkit_ROOT set to it, a generated project builds against the mock, unchanged
#   driver/       libcuda.so.1, which that runtime loads
#   cudnn/        reports version 9.19.0
#   other-cudnn/  reports version 9.14.0
#   incomplete-cudnn/  reports version 9.19.0, and asks for a part that it lacks
set(mock ${PROJECT_BINARY_DIR}/test/mock)

add_library(mock_driver SHARED driver.cpp)
target_link_libraries(mock_driver PRIVATE smelt_options smelt_cuda_headers)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${mock}/driver)

add_library(mock_cudart STATIC cudart.cpp)
target_link_libraries(mock_cudart PUBLIC smelt_options smelt_cuda_headers)
target_compile_definitions(mock_cudart PRIVATE MOCK_DRIVER_PATH="${mock}/driver/libcuda.so.1")
add_dependencies(mock_cudart mock_driver)
set_target_properties(mock_cudart PROPERTIES POSITION_INDEPENDENT_CODE ON OUTPUT_NAME cudart_static
                      ARCHIVE_OUTPUT_DIRECTORY ${mock}/cuda/lib64)
configure_file(nvcc.in ${mock}/cuda/bin/nvcc @ONLY)
list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
file(CREATE_LINK ${cuda_headers} ${mock}/cuda/include SYMBOLIC)
file(MAKE_DIRECTORY ${mock}/cuda/lib64)
file(TOUCH ${mock}/cuda/lib64/libcudart.so)  # FindCUDAToolkit insists on it.

add_library(mock_cudnn_code OBJECT cudnn.cpp)
target_link_libraries(mock_cudnn_code PRIVATE smelt_options smelt_cuda_headers)
set_target_properties(mock_cudnn_code PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_custom_target(mock_cudnn)
function(mock_cudnn_installation folder version)
  foreach(library cudnn cudnn_graph cudnn_engines_runtime_compiled cudnn_engines_precompiled)
    set(target mock_${folder}_${library})
    add_library(${target} SHARED version.c $<$<STREQUAL:${library},cudnn>:$<TARGET_OBJECTS:mock_cudnn_code>>)
    target_compile_definitions(${target} PRIVATE MOCK_VERSION=${version} ${ARGN})
    target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${library} SOVERSION 9 LINKER_LANGUAGE CXX
                          LIBRARY_OUTPUT_DIRECTORY ${mock}/${folder}/lib
                          BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
    add_dependencies(mock_cudnn ${target})
  endforeach()
  file(WRITE ${mock}/${folder}/LICENSE "The licence of the mock cuDNN.\n")
endfunction()
mock_cudnn_installation(cudnn 91900)
mock_cudnn_installation(other-cudnn 91400)
mock_cudnn_installation(incomplete-cudnn 91900 MOCK_LACKS_PART)
