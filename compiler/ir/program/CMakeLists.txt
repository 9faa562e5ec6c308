smelt_library(program smelt_ir)
