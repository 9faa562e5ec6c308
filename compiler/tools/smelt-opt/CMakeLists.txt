add_library(smelt_opt STATIC command.cpp)
target_link_libraries(smelt_opt PUBLIC smelt_command_line smelt_import smelt_compile)
add_executable(smelt-opt main.cpp)
target_link_libraries(smelt-opt PRIVATE smelt_opt)
