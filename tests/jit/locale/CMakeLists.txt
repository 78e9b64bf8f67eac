# A locale for ../trace_text.c, since a fresh machine has none with a decimal comma. localedef comes with the C
# library; it complains of the categories that are left out, and the test fails if it made nothing.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests/locales)
execute_process(COMMAND localedef -c -f ./ascii -i ./comma ${PROJECT_BINARY_DIR}/tests/locales/comma
                WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_QUIET ERROR_QUIET)
