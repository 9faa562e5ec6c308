# `smelt bundle --triton` builds the backend, and test/serving runs it. This is for the warnings and for clang-tidy.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/serving/*.cpp)
add_library(serving_checked OBJECT ${sources})
target_link_libraries(serving_checked PRIVATE smelt_options)
target_compile_options(serving_checked PRIVATE -O0)
set_target_properties(serving_checked PROPERTIES CXX_STANDARD 17)
