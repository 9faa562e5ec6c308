smelt_library(ir smelt_support)
set_source_files_properties(tensor.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O3)
