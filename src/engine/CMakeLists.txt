ingot_require(FILE xxhash.h libxxhash-dev)
ingot_require(FILE protozero/pbf_reader.hpp libprotozero-dev)
ingot_require(FILE nlohmann/json.hpp nlohmann-json3-dev)
ingot_require(FILE stb/stb_image.h libstb-dev)
# Static, so that a build runs on a machine without them.
ingot_require(LIBRARY libminizip.a libminizip-dev minizip)
ingot_require(LIBRARY libz.a zlib1g-dev zlib)

ingot_layer(engine DEPENDS ingot_onnx ingot_cpu ingot_cuda ${minizip} ${zlib})
set_source_files_properties(engine.cpp PROPERTIES
                            COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
add_library(ingot::ingot ALIAS ingot_engine)
target_compile_features(ingot_engine PUBLIC cxx_std_20)
ingot_cold_sources(c/*.cpp gates/*.cpp report_json.cpp safetensors.cpp refit/graph_*.cpp
                   network/*.cpp line.cpp output_shapes.cpp plugin.cpp)

if(INGOT_TESTS)
  enable_language(C)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/c/*.c)
  add_executable(c_test ${sources})
  target_compile_options(c_test PRIVATE -O0 -pedantic-errors)
  target_link_libraries(c_test PRIVATE ingot_engine ingot_sanitizer_defaults)
  set_target_properties(c_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_test(NAME c COMMAND c_test)
  add_dependencies(ingot_tests c_test)
endif()
