# scripts/stress builds this, with Clang.
add_executable(ingot_fuzz EXCLUDE_FROM_ALL fuzz.cpp)
target_link_libraries(ingot_fuzz PRIVATE ingot_engine ingot_sanitizer_defaults)
target_link_options(ingot_fuzz PRIVATE -fsanitize=fuzzer)
target_precompile_headers(ingot_fuzz REUSE_FROM ingot_pch)
set_target_properties(ingot_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
