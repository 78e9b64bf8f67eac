# The commands see the public header alone, and each other's headers by their bare names.
add_library(wf_tools STATIC check.c cli.c element.c job.c npy.c report.c tensor.c)
target_include_directories(wf_tools PUBLIC .)
target_link_libraries(wf_tools PUBLIC wavefuse m ${CMAKE_DL_LIBS})

foreach(command jitdump jitrun)
  add_executable(${command} ${command}.c)
  target_link_libraries(${command} PRIVATE wf_tools)
endforeach()
