# The folders follow the source's. Each .c file of base/, jit/ and plan/ is one test program, and may use any layer.
# Other folders bring their own CMakeLists.txt.
get_property(layers GLOBAL PROPERTY WF_LAYERS)

# wf_test(NAME SOURCE...)
function(wf_test name)
  add_executable(test_${name} ${ARGN})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE ${layers})
  target_compile_definitions(test_${name} PRIVATE WF_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                             WF_BUILD_DIR="${PROJECT_BINARY_DIR}")
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77
                       ENVIRONMENT WAVEFUSE_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache)
endfunction()

# Lets a test count the library's own calls to the allocator and to locks, through runtime/counted.h.
function(wf_count_calls test)
  target_sources(${test} PRIVATE ${PROJECT_SOURCE_DIR}/tests/runtime/counted.c)
  foreach(function malloc calloc realloc strdup posix_memalign aligned_alloc free pthread_mutex_lock)
    target_link_options(${test} PRIVATE LINKER:--wrap=${function})
  endforeach()
endfunction()

file(GLOB units CONFIGURE_DEPENDS base/*.c jit/*.c plan/*.c unit/*.c)
foreach(unit ${units})
  cmake_path(GET unit STEM name)
  wf_test(${name} ${unit})
endforeach()

add_subdirectory(jit/locale)
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${folders})
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
