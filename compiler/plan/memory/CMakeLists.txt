smelt_library(memory smelt_support)
# Fused multiply-adds would round the search's priorities, and so steer it, differently from machine to machine.
target_compile_options(smelt_memory PRIVATE -O2 -ffp-contract=off)
set_target_properties(smelt_memory PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
