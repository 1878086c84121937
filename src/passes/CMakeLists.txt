ingot_layer(passes DEPENDS ingot_eval)
