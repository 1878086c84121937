ingot_layer(base DEPENDS fmt::fmt Threads::Threads)
# These loops touch every weight at load, and -O2 does not vectorise them.
set_source_files_properties(convert.cpp strided_copy.cpp PROPERTIES COMPILE_OPTIONS
                                                                    -ftree-vectorize)
