# Finds the LLVM whose headers we compile against, whose library we open at run time, and whose clang
# builds the hand-written kernels.
set(WAVEFUSE_LLVM_ROOT "" CACHE PATH "An LLVM installation, such as /usr/lib/llvm-22 or /opt/rocm/llvm")
if(WAVEFUSE_LLVM_ROOT)
  find_program(WF_LLVM_CONFIG llvm-config PATHS ${WAVEFUSE_LLVM_ROOT}/bin NO_DEFAULT_PATH NO_CACHE REQUIRED)
else()
  find_program(WF_LLVM_CONFIG NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 llvm-config
               NO_CACHE REQUIRED)
endif()
foreach(fact includedir libdir bindir version)
  string(TOUPPER ${fact} name)
  execute_process(COMMAND ${WF_LLVM_CONFIG} --${fact} OUTPUT_VARIABLE WF_LLVM_${name}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
if(WF_LLVM_VERSION VERSION_LESS 19)
  message(FATAL_ERROR "${WF_LLVM_CONFIG} is LLVM ${WF_LLVM_VERSION}; set WAVEFUSE_LLVM_ROOT to 19 or later")
endif()
string(REGEX MATCH "^[0-9]+" WF_LLVM_MAJOR ${WF_LLVM_VERSION})
find_library(WF_LLVM_LINK_NAME LLVM PATHS ${WF_LLVM_LIBDIR} NO_DEFAULT_PATH NO_CACHE REQUIRED)
file(REAL_PATH ${WF_LLVM_LINK_NAME} WF_LLVM_LIBRARY)
find_program(WF_CLANG clang PATHS ${WF_LLVM_BINDIR} NO_DEFAULT_PATH NO_CACHE REQUIRED)
find_package(Threads REQUIRED)

# The AMD rows of the chip table.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/base/chips.c)
file(READ ${PROJECT_SOURCE_DIR}/base/chips.c chip_table)
string(REGEX MATCHALL "gfx[0-9a-f]+" WF_AMD_TARGETS "${chip_table}")
list(REMOVE_DUPLICATES WF_AMD_TARGETS)
set_property(GLOBAL PROPERTY WF_AMD_TARGETS ${WF_AMD_TARGETS})
set_property(GLOBAL PROPERTY WF_CLANG ${WF_CLANG})
