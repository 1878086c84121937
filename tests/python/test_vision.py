"""Image files, and the layers that prepare images and decode results."""

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image, ImageOps

import ingot
from ingot import vision
from models import parse

PLAIN = {"channel_order": "rgb", "scale": 1, "mean": 0}
FLAGS = ["--scale", "1/255", "--mean", "0.5", "--std", "0.25,0.5,1", "--channel-order", "bgr"]


def picture(height, width):
    """Smooth, and unlike any turn or mirror image of itself."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return (np.stack([x, y, x * y * 0.5 + 0.2], -1) * 255).astype(np.uint8)


def enlarged(pixels, height, width):
    planes = [Image.fromarray(plane) for plane in pixels.astype(np.float32).transpose(2, 0, 1)]
    return np.stack([p.resize((width, height), Image.Resampling.BILINEAR) for p in planes], -1)


def prepared(pixels, device="cpu", **options):
    net = ingot.Network()
    net.mark_output("y", vision.add_image_input(net, "image", **(PLAIN | options)).tensor)
    return ingot.build(net, device=device).run({"image": pixels[None]})["y"][0]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["photo.jpg", "photo.png"])
def test_files_are_turned_upright(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(picture(40, 24)).save(tmp_path / name, exif=exif, subsampling=0)
    expected = np.int32(ImageOps.exif_transpose(Image.open(tmp_path / name)))
    np.testing.assert_allclose(vision.read_image(tmp_path / name), expected, atol=3)


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.jpg"), ("CMYK", "a.jpg"), ("P", "a.png"), ("RGBA", "a.png")]
)
def test_any_colour_mode_becomes_rgb(tmp_path, mode, name):
    Image.fromarray(picture(16, 16)).convert(mode).save(tmp_path / name, progressive=True)
    expected = np.int32(Image.open(tmp_path / name).convert("RGB"))
    np.testing.assert_allclose(vision.read_image(tmp_path / name), expected, atol=3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.gif"])
def test_a_damaged_or_foreign_file_is_refused(tmp_path, name):
    Image.fromarray(picture(200, 200)).save(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(ingot.Error, match="neither a PNG" if "gif" in name else "cut short"):
        vision.read_image(tmp_path / name)


def test_preparation(device):
    pixels = picture(6, 10)
    y = prepared(pixels, device, size=(12, 15), channel_order="bgr", mean=(1, 2, 3), std=2, scale=3)
    expected = (enlarged(pixels, 12, 15)[..., ::-1] * 3 - [1, 2, 3]) / 2
    np.testing.assert_allclose(y, expected.transpose(2, 0, 1), atol=1e-3)

    y = prepared(pixels, device, size=(20, 20), fit="letterbox", fill=114, layout="NHWC")
    np.testing.assert_allclose(y[4:16], enlarged(pixels, 12, 20), atol=1e-3)
    assert (np.delete(y, np.s_[4:16], 0) == 114).all()

    y = prepared(pixels, device, size=(9, 9), fit="crop", crop_fraction=0.75, layout="NHWC")
    np.testing.assert_allclose(y, enlarged(pixels, 12, 20)[1:10, 5:14], atol=1e-3)

    y = prepared(pixels, device, dtype="int8", quant_zero_point=-128, layout="NHWC")
    np.testing.assert_array_equal(y, (pixels - 128).astype(np.int8), strict=True)
    gray = np.asarray(Image.fromarray(pixels).convert("L"))
    np.testing.assert_allclose(prepared(pixels, device, channel_order="gray")[0], gray, atol=0.51)


def test_shrinking_may_average():
    pixels = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    y = prepared(pixels, size=(10, 10), source_size=(30, 40), antialias=True, layout="NHWC")
    np.testing.assert_allclose(y[1:-1, 1:-1], enlarged(pixels, 10, 10)[1:-1, 1:-1], atol=1e-3)


def decoder(opset=None, **options):
    net = ingot.Network(opset=opset)
    image = vision.add_image_input(net, "image", size=(100, 100), fit="letterbox", **PLAIN)
    boxes = net.add_input("raw_boxes", "float32", ["batch", "n", 4])
    scores = net.add_input("raw_scores", "float32", ["batch", "n", 3])
    found = vision.add_box_decoder(net, boxes, scores, image, max_boxes=4, **options)
    for name, tensor in found._asdict().items():
        net.mark_output(name, tensor)
    return net


CORNERS = np.float32(
    [[10, 30, 30, 50], [11, 30, 31, 50], [10, 30, 30, 50], [80, 60, 120, 90], [50, 50, 60, 60]]
)
SCORES = np.float32([[0.8, 0, 0], [0.9, 0.1, 0], [0, 0, 0.5], [0, 0.6, 0], [0.2, 0, 0]])
CENTRES = np.hstack([(CORNERS[:, :2] + CORNERS[:, 2:]) / 2, CORNERS[:, 2:] - CORNERS[:, :2]])
ANCHORS = np.tile(np.float32([50, 50, 10, 20]), (5, 1))
DELTAS = np.hstack([(CENTRES[:, :2] - 50) / [1, 2], np.log(CENTRES[:, 2:] / [10, 20]) * 5])


def detection_inputs(boxes):
    """The second frame has nothing in it. The source is twice the size, between bars of 25."""
    return {
        "image": np.zeros((2, 100, 200, 3), np.uint8),
        "raw_boxes": np.float32([boxes, boxes]),
        "raw_scores": np.stack([SCORES, SCORES / 10]),
    }


def check_detections(boxes, scores, classes, counts):
    expected = [[22, 10, 62, 50], [160, 70, 200, 100], [20, 10, 60, 50], [0, 0, 0, 0]]
    np.testing.assert_allclose(boxes, [expected, np.zeros((4, 4))], atol=1e-3)
    np.testing.assert_allclose(scores, [[0.9, 0.6, 0.5, 0], [0] * 4], atol=1e-6)
    assert (classes.tolist(), counts.tolist()) == ([[0, 1, 2, -1], [-1] * 4], [3, 0])


@pytest.mark.parametrize(
    ("boxes", "options"),
    [
        (CORNERS, {"format": "xyxy"}),
        (CENTRES / 100, {"format": "cxcywh", "normalized": True}),
        (DELTAS, {"format": "cxcywh", "anchors": ANCHORS}),
    ],
)
def test_boxes_come_back_per_image_in_source_pixels(device, boxes, options):
    engine, inputs = ingot.build(decoder(**options), device=device), detection_inputs(boxes)
    check_detections(**engine.run(inputs))
    inputs["raw_scores"] *= 0
    assert engine.run(inputs)["counts"].tolist() == [0, 0]


@pytest.mark.parametrize("opset", [12, 17, 21])
def test_the_layers_are_standard_onnx(tmp_path, opset):
    decoder(opset, format="xyxy").save_onnx(tmp_path / "d.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "d.onnx")
    check_detections(*session.run(None, detection_inputs(CORNERS)))


def test_a_second_stage_dequantises_and_ranks(device):
    graph = "g (int8[1, 4] x) => (float[1, 4] y) { y = DequantizeLinear(x, scales) }"
    model = parse(graph, scales=np.float32([1, 2, 4, 0.5]))
    first = ingot.build(model, device=device, quantized_outputs=True)
    net = ingot.Network()
    real = vision.add_dequantize(net, net.add_input("y", "int8", [1, 4]), first.output_descs()[0])
    scores, classes = vision.add_top_k(net, real, 2, softmax=True)
    net.mark_output("scores", scores)
    net.mark_output("classes", classes)
    with ingot.Pipeline([first, ingot.build(net, device=device)]) as pipeline:
        pipeline.push({"x": np.int8([[3, 1, 1, 2]])})
        result = pipeline.pull()
    assert result["classes"].tolist() == [[2, 0]]
    np.testing.assert_allclose(
        result["scores"][0], np.exp([4, 3]) / np.exp([1, 2, 3, 4]).sum(), 1e-5
    )


def test_the_command_takes_images_but_guesses_nothing(command, tmp_path):
    graph = "g (float[1, 3, 12, 12] x) => (float[1, 3, 12, 12] y) { y = Neg(x) }"
    onnx.save(parse(graph), tmp_path / "m.onnx")
    Image.fromarray(picture(6, 8)).save(tmp_path / "a.png")
    net = ingot.Network.from_onnx(tmp_path / "m.onnx")
    options = {"channel_order": "bgr", "scale": 1 / 255, "mean": 0.5, "std": (0.25, 0.5, 1)}
    vision.add_image_input(net, "image", replaces="x", **options)
    ingot.build(net, device="cpu").save(tmp_path / "m.ingot")
    expected = (0.5 - enlarged(picture(6, 8), 12, 12)[..., ::-1] / 255) / [0.25, 0.5, 1]
    for words in (["m.onnx", "--input", "x=a.png", *FLAGS], ["m.ingot", "--input", "image=a.png"]):
        command("run", *words, "-o", "y.npz")
        y = np.load(tmp_path / "y.npz")["y"]
        np.testing.assert_allclose(y[0].transpose(1, 2, 0), expected, atol=1e-5)
    for words, cause in [
        (["m.onnx", "--input", "x=a.png"], "scale, mean and channel order"),
        (["m.onnx", "--input", "x=a.png", *FLAGS[:-2]], "scale, mean and channel order"),
        (["m.onnx", "--input", "z=a.png", *FLAGS], "no input 'z'"),
        (["m.ingot", "--input", "image=a.png", *FLAGS], "prepares images itself"),
    ]:
        assert cause in command("run", *words, status=1).stderr
