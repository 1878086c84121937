"""A model of one node for each operator whose attributes or sizes are worth fuzzing."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from models import eighths

INPUTS = {"x": ["n", 2, 4, 4], "m": [3, 4], "s": [3, 1, 2], "v": [4], "wave": [1, 8, 1]}
CONSTANTS = {
    "kernel": eighths(2, 2, 3, 3),
    "offsets": eighths(1, 18, 2, 2),
    "grid": eighths(1, 2, 2, 2),
    "theta": eighths(1, 2, 3),
    "pair": np.abs(eighths(2)) + 1,
    "table": eighths(4, 2),
    "turns": eighths(1, 4, 2),
    "square": eighths(2, 2),
    "gates": eighths(1, 8, 2),
    "cell": eighths(1, 2, 2),
    "boxes": np.abs(eighths(1, 2, 4)),
    "scores": eighths(1, 1, 2),
    "region": np.float32([[0, 0, 2, 3]]),
    "numbered": np.float32([[0, 0, 0, 2, 3]]),
    "scales": np.float32([1, 1, 2, 0.5]),
    "crop": np.float32([0, 0, 0, 0, 1, 1, 0.5, 1]),
    "half": np.float32(0.5),
    "bytes": np.uint8([[[[1, 2], [3, 200]]]]),
    "byte": np.uint8(3),
    "flags": np.array([True, False, True]),
    "words": np.array(["a b", "Größe"]),
    "places": np.array([[2, 0, 1, 1]]),
    "picks": np.array([2, 0, 1]),
    "point": np.array([[2, 1]]),
    "peaks": np.arange(18 * 2).reshape(2, 2, 3, 3),
    "sizes": np.array([1, 2, 3, 2]),
    "image": np.array([2, 3]),
    "halves": np.array([2, 2]),
    "zeros": np.array([0]),
    "ones": np.array([1]),
    "last": np.array([-1]),
    "two": np.array(2),
    "four": np.array(4),
}
NODES = """
AffineGrid<align_corners = 1>(theta, sizes)
ArgMax<axis = 1, keepdims = 0, select_last_index = 1>(m)
Attention<is_causal = 1, softcap = 2.0, qk_matmul_output_mode = 0>(x, x, x)
Attention<q_num_heads = 2, kv_num_heads = 2>(s, s, s)
AveragePool<kernel_shape = [2, 3], pads = [1, 0, 1, 1], dilations = [2, 1], ceil_mode = 1>(x)
BatchNormalization<epsilon = 0.1>(x, pair, pair, pair, pair)
Bernoulli<dtype = 1, seed = 1.0>(m)
BitShift<direction = "LEFT">(bytes, byte)
Cast<to = 17, saturate = 0>(m)
Cast<to = 8>(m)
CenterCropPad<axes = [0, 1]>(m, halves)
Clip(m, half, half)
Col2Im<strides = [1, 1], pads = [0, 0, 0, 0], dilations = [1, 1]>(turns, image, halves)
Compress<axis = 0>(m, flags)
ConstantOfShape<value = int32[1] {7}>(sizes)
Conv<auto_pad = "SAME_LOWER", strides = [2, 1], kernel_shape = [3, 3]>(x, kernel, pair)
ConvInteger<pads = [1, 0, 0, 1]>(bytes, bytes, byte)
ConvTranspose<output_shape = [9, 9], strides = [2, 2], output_padding = [1, 1]>(x, kernel)
CumSum<exclusive = 1, reverse = 1>(x, two)
DFT<onesided = 1, inverse = 0>(wave, four)
DeformConv<offset_group = 1, group = 1>(x, kernel, offsets)
DepthToSpace<blocksize = 1, mode = "CRD">(x)
Det(square)
DynamicQuantizeLinear(m)
Einsum<equation = "...ii,ji->...j">(x, m)
Expand(half, sizes)
EyeLike<k = 1, dtype = 7>(m)
Gather<axis = 1>(m, picks)
GatherElements<axis = 0>(m, places)
GatherND<batch_dims = 0>(m, point)
Gemm<transA = 0, transB = 1, alpha = 2.0>(m, m, half)
GridSample<mode = "cubic", padding_mode = "reflection">(x, grid)
GroupNormalization<num_groups = 2, stash_type = 1>(x, pair, pair)
HannWindow<periodic = 0, output_datatype = 1>(four)
Hardmax<axis = 0>(m)
InstanceNormalization(x, pair, pair)
LRN<size = 3>(x)
LSTM<hidden_size = 2, layout = 0, clip = 2.0, input_forget = 0>(s, gates, gates)
LpPool<kernel_shape = [2, 2], p = 3>(x)
MatMulInteger(bytes, bytes, byte, byte)
MaxPool<kernel_shape = [2, 2], storage_order = 1, auto_pad = "VALID">(x)
MaxRoiPool<pooled_shape = [2, 2]>(x, numbered)
MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(kernel, peaks)
MeanVarianceNormalization<axes = [0, 2]>(x)
MelWeightMatrix(two, four, four, half, half)
Mod<fmod = 0>(picks, two)
Multinomial<sample_size = 2, dtype = 7>(m)
NonMaxSuppression<center_point_box = 1>(boxes, scores, ones, half)
OneHot<axis = 0>(picks, four, pair)
Pad<mode = "wrap">(m, sizes)
QLinearMatMul(bytes, half, byte, bytes, half, byte, half, byte)
QuantizeLinear<axis = 0, block_size = 2, output_dtype = 22>(v, pair)
RMSNormalization<axis = 1>(m, v)
RNN<hidden_size = 2, activations = ["Relu"]>(s, cell, cell)
RandomNormal<shape = [2, 3], dtype = 1>()
Range(two, four, two)
ReduceLogSumExp<keepdims = 0, noop_with_empty_axes = 1>(x, last)
Resize<mode = "cubic", antialias = 1, keep_aspect_ratio_policy = "not_larger">(x, , , sizes)
Resize<coordinate_transformation_mode = "tf_crop_and_resize", axes = [0, 1, 2, 3]>(x, crop, scales)
ReverseSequence<batch_axis = 0, time_axis = 1>(m, picks)
RoiAlign<output_height = 2, output_width = 2, sampling_ratio = 2>(x, region, zeros)
RotaryEmbedding<interleaved = 1, rotary_embedding_dim = 4>(x, table, table, places)
STFT<onesided = 1>(wave, two, v, four)
Scan<num_scan_inputs = 1, scan_input_axes = [0], body = b (a, c) => (d) { d = Add(a, c) }>(v, m)
ScatterElements<axis = 1, reduction = "add">(m, places, region)
ScatterND<reduction = "max">(m, ones, v)
Slice(x, last, zeros, ones, last)
SoftmaxCrossEntropyLoss<ignore_index = 1, reduction = "mean">(m, picks, v)
SpaceToDepth<blocksize = 2>(x)
Split<axis = 1>(m, four)
StringNormalizer<case_change_action = "UPPER", stopwords = ["a"]>(words)
StringSplit<delimiter = " ", maxsplit = 1>(words)
TensorScatter<axis = 1, mode = "circular">(s, s, picks)
Tile(x, sizes)
Transpose<perm = [3, 0, 2, 1]>(x)
Trilu<upper = 0>(m, two)
Unique<axis = 0, sorted = 0>(m)
Unsqueeze(m, picks)
RegexFullMatch<pattern = "(a|G)[^x]+">(words)
"""


def model_of(call):
    node = onnx.parser.parse_node(f"y = {call}")
    inputs = [helper.make_tensor_value_info(k, 1, v) for k, v in INPUTS.items() if k in node.input]
    constants = [
        numpy_helper.from_array(np.asarray(v), k) for k, v in CONSTANTS.items() if k in node.input
    ]
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name="y")], constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 24)])


def models():
    return map(model_of, NODES.strip().splitlines())
