ingot_layer(onnx DEPENDS ingot_eval)
ingot_cold_sources(*.cpp)
# These read and write weights.
set_source_files_properties(raw_data.cpp tensor_reader.cpp wire.cpp PROPERTIES COMPILE_OPTIONS "")
