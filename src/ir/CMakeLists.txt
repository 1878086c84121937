ingot_layer(ir DEPENDS ingot_shape)
