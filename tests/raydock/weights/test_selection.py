import pytest

from raydock.weights.selection import choose, folder_name
from tests.raydock.weights.stand_in_hub import SOURCE


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        (
            "config.json model.safetensors 2_Dense/pytorch_model.bin colbert_linear.pt voices.bin",
            ".gitattributes pytorch_model.bin tf_model.h5 flax_model.msgpack rust_model.ot "
            "64.tflite onnx/model.onnx openvino/openvino_model.bin coreml/a/weight.bin",
        ),
        (
            "model-00001-of-00002.safetensors model.safetensors.index.json params.json",
            "consolidated.safetensors original/consolidated.00.pth original/params.json "
            "pytorch_model-00001-of-00002.bin pytorch_model.bin.index.json",
        ),
        ("pytorch_model.bin config.json", "tf_model.h5 onnx/model.onnx_data"),
        ("consolidated.safetensors params.json", ""),
        ("config.json onnx/model.onnx q4.gguf", ""),
        ("unet/diffusion_pytorch_model.safetensors", "unet/diffusion_pytorch_model.bin"),
    ],
)
def test_only_a_second_copy_of_the_weights_is_left_out(kept, dropped):
    assert choose([*kept.split(), *dropped.split()]) == kept.split()


def test_patterns_take_exactly_what_they_match():
    files = ["config.json", "model.safetensors", "onnx/model.onnx"]
    assert choose(files, ["onnx/*", "*.json"]) == ["config.json", "onnx/model.onnx"]


def test_a_folders_name_follows_the_commit_and_the_patterns_but_not_their_order():
    names = [folder_name(SOURCE, each) for each in ([], ["a", "b"], ["b", "a"])]
    assert names[0] != names[1] == names[2] != folder_name(SOURCE[:-1] + "f", ["a", "b"])
