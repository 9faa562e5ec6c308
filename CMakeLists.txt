cmake_minimum_required(VERSION 3.24)
project(smelt VERSION 0.2.0 LANGUAGES C CXX)

option(SMELT_BUILD_TESTS "Build the unit tests and configure the lit suite" ${PROJECT_IS_TOP_LEVEL})
option(SMELT_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Most of the compiler is bookkeeping that gains nothing from more; the hot loops ask for -O3 themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O1")

if(SKBUILD)
  include(cmake/Wheel.cmake)
endif()
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Every folder of compiler/ that has a CMakeLists.txt is a library or a program.
file(GLOB_RECURSE components CONFIGURE_DEPENDS compiler/CMakeLists.txt compiler/*/CMakeLists.txt)
foreach(component IN LISTS components)
  cmake_path(GET component PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

if(SMELT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()

include(cmake/Install.cmake OPTIONAL)
