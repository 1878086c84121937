# scripts/stress builds this in the sanitised build. The code that reads and imports files is
# compiled once more, optimised and with coverage, and so the linker leaves out the layers' copies.
set(parsers base/*.cpp shape/*.cpp ir/*.cpp onnx/*.cpp engine/engine_file.cpp engine/sections.cpp
    engine/np[yz].cpp engine/safetensors.cpp engine/options.cpp engine/output_json.cpp
    engine/output_view.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)
file(GLOB_RECURSE parsers CONFIGURE_DEPENDS ${parsers})
add_library(ingot_fuzzed OBJECT EXCLUDE_FROM_ALL ${parsers})
target_link_libraries(ingot_fuzzed PUBLIC ingot_engine)
target_compile_options(ingot_fuzzed PRIVATE -O1 -fsanitize=fuzzer-no-link)
list(TRANSFORM ingot_standard_headers REPLACE ".+" "<\\0>" OUTPUT_VARIABLE headers)
target_precompile_headers(ingot_fuzzed PRIVATE ${headers})
set_target_properties(ingot_fuzzed PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(ingot_fuzz EXCLUDE_FROM_ALL fuzz.cpp mutate.cpp)
target_link_libraries(ingot_fuzz PRIVATE ingot_fuzzed ingot_sanitizer_defaults)
target_link_options(ingot_fuzz PRIVATE -fsanitize=fuzzer)
target_precompile_headers(ingot_fuzz REUSE_FROM ingot_pch)
set_target_properties(ingot_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
