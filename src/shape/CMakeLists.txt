ingot_layer(shape DEPENDS ingot_base)
