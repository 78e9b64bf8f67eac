get_property(layers GLOBAL PROPERTY WF_LAYERS)

# It reaches inside the library to give a device a driver that does nothing.
add_executable(bench_host host.c)
target_link_libraries(bench_host PRIVATE ${layers})
add_subdirectory(sim)
