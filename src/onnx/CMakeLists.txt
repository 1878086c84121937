ingot_layer(onnx DEPENDS ingot_eval)
