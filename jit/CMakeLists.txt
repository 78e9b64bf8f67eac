wf_layer(wf_jit wf_base)
file(GLOB parts CONFIGURE_DEPENDS text/*.c reference/*.c)
target_sources(wf_jit PRIVATE ${parts})
