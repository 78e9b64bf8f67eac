wf_layer(wf_plan wf_jit)
file(GLOB geometries CONFIGURE_DEPENDS geometry/*.c)
target_sources(wf_plan PRIVATE ${geometries})
