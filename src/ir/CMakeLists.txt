ingot_layer(ir DEPENDS ingot_shape)
ingot_cold_sources(*.cpp)
