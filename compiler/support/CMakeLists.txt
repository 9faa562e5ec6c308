smelt_library(support fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(smelt_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_source_files_properties(hash.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O2)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS SMELT_VERSION="${PROJECT_VERSION}")
