# Each target is a short seeded test, test_fuzz_NAME, and with the fuzzer-no-link sanitizer also a libFuzzer program,
# fuzz_NAME. docs/fuzzing.md has the commands.
function(wf_fuzz_target name libraries)
  wf_test(fuzz_${name} mutate.c ${name}.c ${ARGN})
  if(WAVEFUSE_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name} libfuzzer.c ${name}.c ${ARGN})
    set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(fuzz_${name} PRIVATE ${libraries})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()

wf_fuzz_target(trace wf_intrinsics ../graphs/data.c ../graphs/generate.c ../graphs/dense.c)
wf_fuzz_target(npy wf_jit ${PROJECT_SOURCE_DIR}/tools/npy.c ${PROJECT_SOURCE_DIR}/tools/element.c)
wf_fuzz_target(program "${layers}")
wf_fuzz_target(code_object "${layers}")
