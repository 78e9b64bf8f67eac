add_library(sim_bridge MODULE bridge.c)
target_link_libraries(sim_bridge PRIVATE wf_sim)
