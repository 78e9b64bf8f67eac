foreach(name launch overlap cache export)
  wf_test(runtime_${name} ${name}.c)
endforeach()
target_link_options(test_runtime_cache PRIVATE LINKER:--wrap=write)

wf_test(runtime_faults faults.c)
wf_count_calls(test_runtime_faults)

find_path(WF_HIP_INCLUDE hip/hip_runtime_api.h PATHS /opt/rocm/include)
if(WF_HIP_INCLUDE AND TARGET hipsim)
  wf_test(runtime_threads threads.c)
  target_include_directories(test_runtime_threads SYSTEM PRIVATE ${WF_HIP_INCLUDE})
  target_compile_definitions(test_runtime_threads PRIVATE __HIP_PLATFORM_AMD__)
  target_link_libraries(test_runtime_threads PRIVATE hipsim)
endif()

find_path(WF_CUDA_INCLUDE cuda.h PATHS /usr/local/cuda/include)
if(WF_CUDA_INCLUDE)
  wf_test(runtime_cuda_abi cuda_abi.c)
  target_include_directories(test_runtime_cuda_abi SYSTEM PRIVATE ${WF_CUDA_INCLUDE})
endif()

add_library(cuda_mock SHARED cuda_mock.c)
target_include_directories(cuda_mock PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(cuda_mock PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# Its functions declare only the parameters that they use.
target_compile_options(cuda_mock PRIVATE -fno-sanitize=undefined)
wf_test(runtime_cuda_workspaces cuda_workspaces.c)
target_link_libraries(test_runtime_cuda_workspaces PRIVATE cuda_mock)
