# `cmake --install` and `cpack` give a smelt that works wherever it is put.
include(CMakePackageConfigHelpers)
include(cmake/SmeltAddModel.cmake)
add_executable(smelt::smelt ALIAS smelt)

# Lets CMake tidy the paths of dependencies, such as conda's "lib/./", without a warning.
install(CODE "if(POLICY CMP0207)\n  cmake_policy(SET CMP0207 NEW)\nendif()" ALL_COMPONENTS)

# smelt_install_program(TARGET COMPONENT): the program, in lib/smelt the libraries that are not the system's, and the
# licence texts of those and of the header-only libraries.
function(smelt_install_program target component)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/smelt")
  # An RPATH, unlike a RUNPATH, also serves the libraries' own dependencies, and wins over LD_LIBRARY_PATH.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${target} EXPORT ${component} RUNTIME_DEPENDENCY_SET ${target}_libraries
          RUNTIME DESTINATION bin COMPONENT ${component} ${ARGN})
  install(RUNTIME_DEPENDENCY_SET ${target}_libraries
          PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|rt)\\.so"
          POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/"
          DIRECTORIES ${SMELT_DEPENDENCY_DIR}
          LIBRARY DESTINATION lib/smelt COMPONENT ${component} ${ARGN})
  install(CODE "
    cmake_policy(SET CMP0057 NEW)
    set(environment [[${SMELT_DEPENDENCY_DIR}/..]])
    set(compiled_in cli11 eigen indicators inja nlohmann_json xxhash)
    include([[${PROJECT_SOURCE_DIR}/cmake/InstallLicences.cmake]] NO_POLICY_SCOPE)" COMPONENT ${component} ${ARGN})
endfunction()

smelt_install_program(smelt smelt)
if(SKBUILD)  # A wheel holds no links, so each library is kept once, under the name that it is loaded by.
  install(CODE "
    file(GLOB libraries \"\${CMAKE_INSTALL_PREFIX}/lib/smelt/*\")
    foreach(library IN LISTS libraries)
      if(IS_SYMLINK \"\${library}\")
        file(REAL_PATH \"\${library}\" real)
        file(RENAME \"\${real}\" \"\${library}\")
      endif()
    endforeach()
    file(GLOB libraries \"\${CMAKE_INSTALL_PREFIX}/lib/smelt/*\")
    execute_process(COMMAND [[${CMAKE_STRIP}]] \${libraries} COMMAND_ERROR_IS_FATAL ANY)" COMPONENT smelt)
endif()
if(TARGET smelt-audit)  # It brings LLVM along, so it is installed only on request: --component audit.
  smelt_install_program(smelt-audit audit EXCLUDE_FROM_ALL)
  # Clang's own headers, which it expects beside its library.
  get_directory_property(llvm_libraries DIRECTORY compiler/tools/audit DEFINITION LLVM_LIBRARY_DIR)
  install(DIRECTORY ${llvm_libraries}/clang DESTINATION lib/smelt COMPONENT audit EXCLUDE_FROM_ALL)
endif()
install(EXPORT smelt NAMESPACE smelt:: FILE smeltTargets.cmake DESTINATION lib/cmake/smelt COMPONENT smelt)
write_basic_package_version_file(smeltConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/smeltConfig.cmake cmake/SmeltAddModel.cmake cmake/aarch64.cmake
              ${PROJECT_BINARY_DIR}/smeltConfigVersion.cmake
        DESTINATION lib/cmake/smelt COMPONENT smelt)
install(FILES README.md DESTINATION share/smelt COMPONENT smelt)
install(DIRECTORY docs examples DESTINATION share/smelt COMPONENT smelt PATTERN __pycache__ EXCLUDE)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME smelt-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
