cmake_minimum_required(VERSION 3.21)
project(app LANGUAGES C)

add_executable(smelt::smelt IMPORTED)
set_target_properties(smelt::smelt PROPERTIES IMPORTED_LOCATION ${SMELT})
include(${ROOT}/cmake/SmeltAddModel.cmake)

smelt_add_model(net SHARED MODEL ${MODEL} FLAGS --target sm_90 --dim batch=1,8 --variant width=4 --variant width=12)
add_executable(app main.c)
target_link_libraries(app PRIVATE net)
