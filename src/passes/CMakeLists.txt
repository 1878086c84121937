ingot_layer(passes DEPENDS ingot_eval)
ingot_cold_sources(*.cpp)
