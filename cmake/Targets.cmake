add_library(smelt_options INTERFACE)
target_include_directories(smelt_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(smelt_options INTERFACE -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
                       $<$<BOOL:${SMELT_WERROR}>:-Werror>)
# g++ 12 reports overlapping copies inside std::string's own concatenation (GCC bug 105329), and reads of
# disengaged std::optional and std::variant storage that never happen (GCC bug 80635).
target_compile_options(smelt_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>)

# smelt_precompile(TARGET KIND [header...]): has TARGET share one precompiled header with the others of its KIND. g++ 12
# crashes on one that was made at another level of optimisation, so a source or target with a level of its own goes
# without: see SKIP_PRECOMPILE_HEADERS and DISABLE_PRECOMPILE_HEADERS.
function(smelt_precompile target kind)
  if(NOT TARGET smelt_precompiled_${kind})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
    add_library(smelt_precompiled_${kind} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
    target_link_libraries(smelt_precompiled_${kind} PRIVATE smelt_options fmt::fmt)
    target_precompile_headers(smelt_precompiled_${kind} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/precompiled.h ${ARGN})
    get_target_property(options ${target} COMPILE_OPTIONS)
    if(options)
      target_compile_options(smelt_precompiled_${kind} PRIVATE ${options})
    endif()
  endif()
  target_link_libraries(${target} PRIVATE fmt::fmt)
  target_precompile_headers(${target} REUSE_FROM smelt_precompiled_${kind})
endfunction()

# smelt_library(NAME [dependency...]): the static library smelt_NAME, from every .cpp file in this folder and in its
# subfolders that have no CMakeLists.txt. A tool's main.cpp or subcommand.cpp belongs to a program instead.
function(smelt_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main|subcommand)\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    if(NOT folder STREQUAL CMAKE_CURRENT_SOURCE_DIR AND EXISTS ${folder}/CMakeLists.txt)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  add_library(smelt_${name} STATIC ${sources})
  target_link_libraries(smelt_${name} PUBLIC smelt_options ${ARGN})
  smelt_precompile(smelt_${name} library)
endfunction()

# smelt_unit_test(NAME [dependency...]): the GoogleTest program unit_NAME, from every .cpp file in this folder.
function(smelt_unit_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(unit_${name} ${sources})
  target_link_libraries(unit_${name} PRIVATE smelt_options GTest::gmock GTest::gtest_main ${ARGN})
  target_compile_options(unit_${name} PRIVATE -O0)
  smelt_precompile(unit_${name} test <gmock/gmock.h>)
  target_link_libraries(smelt_precompiled_test PRIVATE GTest::gmock)
  set_target_properties(unit_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  add_test(NAME unit_${name} COMMAND unit_${name})
  # With a GPU in sight, a test that compiles a graph would tune it.
  set_tests_properties(unit_${name} PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=)
endfunction()
