smelt_library(compile smelt_plan)
