# scripts/stress builds this in the sanitised build. The code that guides the fuzzer is compiled once
# more, with coverage, and so the linker leaves out the layers' copies.
function(ingot_fuzzed name optimisation)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(${name} PUBLIC ingot_engine)
  target_compile_options(${name} PRIVATE ${optimisation} -fsanitize=fuzzer-no-link)
  list(TRANSFORM ingot_standard_headers REPLACE ".+" "<\\0>" OUTPUT_VARIABLE headers)
  target_precompile_headers(${name} PRIVATE ${headers})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

ingot_fuzzed(ingot_fuzzed -O1 base/*.cpp onnx/*reader.cpp onnx/wire.cpp onnx/*_data.cpp
             onnx/foreign_files.cpp engine/engine_file.cpp engine/sections.cpp engine/np[yz].cpp
             engine/safetensors.cpp engine/options.cpp engine/output_json.cpp engine/output_view.cpp)
# Optimising these would take several minutes.
ingot_fuzzed(ingot_fuzzed_importer "" onnx/ops/*.cpp onnx/importer.cpp onnx/call.cpp onnx/scope.cpp
             onnx/functions.cpp onnx/regions.cpp onnx/upgrade.cpp)

add_executable(ingot_fuzz EXCLUDE_FROM_ALL fuzz.cpp mutate.cpp)
target_link_libraries(ingot_fuzz PRIVATE ingot_fuzzed ingot_fuzzed_importer ingot_sanitizer_defaults)
target_link_options(ingot_fuzz PRIVATE -fsanitize=fuzzer)
target_precompile_headers(ingot_fuzz REUSE_FROM ingot_pch)
set_target_properties(ingot_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
