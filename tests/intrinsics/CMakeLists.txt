# The example's plugin again, with other device code.
set(example ${PROJECT_SOURCE_DIR}/examples/intrinsic)
add_library(other_plugin MODULE ${example}/plugin.c)
target_link_libraries(other_plugin PRIVATE wavefuse)
wf_embed_bitcode(other_plugin hamming_bitcode other_hamming.device.c)
wf_embed_bitcode(other_plugin cumsum_bitcode ${example}/cumsum.device.c)

add_library(forked_tile MODULE forked_tile.c)
target_link_libraries(forked_tile PRIVATE wavefuse)
set_target_properties(forked_tile PROPERTIES C_VISIBILITY_PRESET default)
wf_embed_bitcode(forked_tile forked_tile_bitcode forked_tile.device.c)
