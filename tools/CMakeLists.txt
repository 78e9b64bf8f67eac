# The commands see the public header alone, and each other's headers by their bare names.
add_library(wf_tools STATIC check.c cli.c element.c job.c npy.c report.c tensor.c)
target_include_directories(wf_tools PUBLIC .)
target_link_libraries(wf_tools PUBLIC wavefuse m ${CMAKE_DL_LIBS})

foreach(command jitdump jitrun)
  add_executable(${command} ${command}.c)
  target_link_libraries(${command} PRIVATE wf_tools)
endforeach()

# jitdump carries its page as bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page ${page})
file(CONFIGURE OUTPUT page.inc CONTENT "${page}0\n")
target_sources(jitdump PRIVATE excerpt.c page.c)
target_include_directories(jitdump PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
