smelt_library(reference smelt_ir smelt_program)
target_link_libraries(smelt_reference PRIVATE Eigen3::Eigen)
set_source_files_properties(gemm.cpp lane_operations.cpp map.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O3)
