ingot_layer(plan DEPENDS ingot_passes)
