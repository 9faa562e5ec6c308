smelt_library(plan smelt_passes smelt_split smelt_lower smelt_tune)
