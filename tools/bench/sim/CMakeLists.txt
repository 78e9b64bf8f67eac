foreach(chip ${WF_AMD_TARGETS})
  add_custom_command(
    OUTPUT ${chip}.hsaco
    COMMAND ${WF_CLANG} --target=amdgcn-amd-amdhsa -mcpu=${chip} -nogpulib -O2 -fno-math-errno
            ${CMAKE_CURRENT_SOURCE_DIR}/kernels.c -o ${chip}.hsaco
    DEPENDS kernels.c)
  list(APPEND objects ${chip}.hsaco)
endforeach()
add_executable(bench_sim main.c ${objects})
target_link_libraries(bench_sim PRIVATE wf_sim)
target_compile_definitions(bench_sim PRIVATE OBJECT_DIR="${CMAKE_CURRENT_BINARY_DIR}")
