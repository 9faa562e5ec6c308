smelt_library(split smelt_ir)
