ingot_layer(eval DEPENDS ingot_ir)
