ingot_layer(cuda DEPENDS ingot_plan)
