# Precompiled headers. They hold none of Ingot's own, so that no edit invalidates them.
set(ingot_standard_headers
    algorithm array atomic bit chrono cmath cstddef cstdint cstdlib cstring functional limits list
    map memory mutex numeric optional set span string string_view unordered_map unordered_set
    utility variant vector fmt/core.h)

# ingot_precompile(NAME headers...) makes the target NAME, for other targets to REUSE_FROM.
function(ingot_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/${name}.cpp)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  list(TRANSFORM ARGN REPLACE ".+" "<\\0>" OUTPUT_VARIABLE headers)
  target_precompile_headers(${name} PRIVATE ${headers})
endfunction()

# Without this, Clang rejects a header that ccache has restored.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

ingot_precompile(ingot_pch ${ingot_standard_headers})
if(INGOT_TESTS)
  ingot_precompile(ingot_test_pch ${ingot_standard_headers} filesystem gmock/gmock.h)
  target_link_libraries(ingot_test_pch PRIVATE GTest::gmock)
  target_compile_options(ingot_test_pch PRIVATE -O0)
endif()
