add_executable(fake-records main.cpp)
target_link_libraries(fake-records PRIVATE smelt_compile smelt_import)
target_compile_options(fake-records PRIVATE -O0)
# It holds most of the compiler, and a kit, which takes all of test/bin, has no room for that twice.
set_target_properties(fake-records PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/records)
