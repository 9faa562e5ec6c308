smelt_unit_test(fit smelt_import smelt_verify)
target_sources(unit_fit PRIVATE ../random_graphs/graph_pool.cpp ../random_graphs/layers.cpp)
