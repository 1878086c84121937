# ingot_layer(NAME [DEPENDS libraries...] [TEST_DEPENDS libraries...])
# Makes the library ingot_NAME from src/NAME, and the program NAME_test from tests/NAME.
function(ingot_layer name)
  cmake_parse_arguments(LAYER "" "" "DEPENDS;TEST_DEPENDS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)
  add_library(ingot_${name} STATIC ${sources})
  set_target_properties(ingot_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(ingot_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                                  ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(ingot_${name} PUBLIC ${LAYER_DEPENDS})
  target_precompile_headers(ingot_${name} REUSE_FROM ingot_pch)

  file(GLOB_RECURSE tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${name}/*.cpp)
  if(INGOT_TESTS AND tests)
    add_executable(${name}_test ${tests})
    # Test code compiles several times faster unoptimised.
    target_compile_options(${name}_test PRIVATE -O0)
    target_precompile_headers(${name}_test REUSE_FROM ingot_test_pch)
    target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(${name}_test PRIVATE ingot_${name} ${LAYER_TEST_DEPENDS} GTest::gmock_main
                                               ingot_sanitizer_defaults)
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    add_test(NAME ${name} COMMAND ${name}_test)
    add_dependencies(ingot_tests ${name}_test)
  endif()
endfunction()

# ingot_cold_sources(patterns...)
# Code that runs once for a model, and never over its weights, gets -O1: a third less to compile.
function(ingot_cold_sources)
  if(INGOT_SANITIZE)
    return()
  endif()
  file(GLOB_RECURSE sources ${ARGN})
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    # -O2 implies these, and GCC refuses a precompiled header that was made with other settings.
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS
                 "$<$<CONFIG:Release>:-munroll-only-small-loops;-mvzeroupper>")
  endif()
endfunction()
