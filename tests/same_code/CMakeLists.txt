# The name makes it the process's CUDA driver, once it is loaded.
add_library(recorder SHARED recorder.c stubs.c)
target_include_directories(recorder PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(recorder PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/recorder)
