add_subdirectory(llvm)
wf_layer(wf_emit wf_plan wf_llvm)
file(GLOB skeletons CONFIGURE_DEPENDS core/*.c kernels/*.c)
target_sources(wf_emit PRIVATE ${skeletons})
