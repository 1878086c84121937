ingot_layer(eval DEPENDS ingot_ir)
# The weight program spends its time in these loops, which -O2 does not vectorise.
set_source_files_properties(scalar_ops.cpp program.cpp products.cpp
                            PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
