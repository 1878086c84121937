ingot_layer(engine DEPENDS ingot_onnx ingot_cpu ingot_cuda)
