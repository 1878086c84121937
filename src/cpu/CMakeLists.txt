ingot_layer(cpu DEPENDS ingot_plan)
