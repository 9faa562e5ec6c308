add_library(emit_samples STATIC bounded.cpp samples.cpp)
target_link_libraries(emit_samples PUBLIC smelt_emit)
target_compile_options(emit_samples PRIVATE -O0)

add_executable(emit-sample main.cpp)
target_link_libraries(emit-sample PRIVATE emit_samples)
set_target_properties(emit-sample PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
