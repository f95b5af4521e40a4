"""The packages that have a config.yaml, through the real runtime with real weights.

They share one runtime, each under a route of its own, because starting Ray for each is slow.
"""

import base64
import codecs
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml
from sklearn.datasets import load_iris

from raydock.local.launch import local_launch, running
from raydock_runtime import contract
from tests.model_packages import inputs
from tests.model_packages.client import Client
from tests.model_packages.inputs import CONFIGURED, PACKAGES, SENTIMENT, SPOKEN, sample_request

pytestmark = pytest.mark.slow


def copy_as_subpackage(package, copy):
    """Each package has a model.py, so the copy imports its own files by their full names."""
    sources = list(shutil.copytree(package, copy).glob("*.py"))
    own_import = re.compile(rf"from ({'|'.join(source.stem for source in sources)}) import")
    for source in sources:
        source.write_text(own_import.sub(rf"from {copy.name}.\1 import", source.read_text()))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("packages")
    applications = []
    for name in CONFIGURED:
        copy_as_subpackage(PACKAGES / name, root / name)
        [application] = yaml.safe_load((root / name / "config.yaml").read_bytes())["applications"]
        application["route_prefix"] = f"/{name}"
        application["import_path"] = f"{name}.{application['import_path']}"
        applications.append(application)
    (root / "config.yaml").write_text(yaml.safe_dump({"applications": applications}))
    variables = {
        contract.CPU_ONLY: "1",
        contract.NUM_CPUS: "8",
        contract.ROUTE: "/batching",
        "MODEL_NAME": "resnet50",
        "MODEL_WEIGHTS": "timm/resnet50.a1_in1k",
    }
    with running(local_launch(root, ["serve"], variables)) as runtime:
        runtime.wait_until_healthy(500)
        yield {name: Client(runtime.url, f"/{name}") for name in CONFIGURED}


@pytest.mark.parametrize("name", CONFIGURED)
def test_one_malformed_request_among_eight_fails_alone(served, name):
    good = sample_request(name)
    replies = served[name].send([*[good] * 4, good[:20], *[good] * 3])
    assert [reply.status for reply in replies] == [200] * 4 + [400] + [200] * 3


@pytest.mark.parametrize(
    ("name", "body", "named"),
    [
        ("sentiment", {"inputs": "Fine."}, "text: Field required"),
        ("sentiment", {"text": ["Fine.", None]}, "text.1: Input should be a valid string"),
        ("sentiment", {"text": ["Fine."] * 1025}, "at most 1024"),
        ("sentiment", b'{"text": "half an emoji \\ud83d"}', "Invalid JSON"),
        ("sentiment", b"[" * 100_000, "Invalid JSON"),
        ("sentiment", b"", "Invalid JSON"),
        ("sentiment_packed", {"text": ["Fine."] * 1025}, "at most 1024"),
        ("batching", {"sentence": "Fine."}, "text: Field required"),
        ("entities", {"document": "Fine."}, "text: Field required"),
        ("entities", {"text": "Fine. " * 2001}, "at most 2000"),
        ("tabular", {"row": [1, 2, 3, 4]}, "features: Field required"),
        ("tabular", {"data": [1, 2, 3]}, "data: List should have at least 4"),
        ("tabular", {"features": [1, 2, 3, float("nan")]}, "features.3"),
        ("tabular", {"features": [1, 2, 3, 1e300]}, "features.3"),
        ("audio", {"sound": "AAAA"}, "audio: Field required"),
        ("audio", {"audio": "A"}, "audio: Base64"),
        ("audio", b"not a recording", "WAV, FLAC, MP3"),
        ("audio", inputs.recorded([], 16_000), "length as 0"),
        ("image", {"image": "AAAA"}, "not an image"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_a_400_that_names_the_problem(served, name, body, named):
    assert named in served[name].refusal(body)


@pytest.mark.parametrize("name", [*SENTIMENT, "tabular", "batching"])
def test_a_request_saved_on_windows_gets_the_same_answer(served, name):
    clean = sample_request(name)
    windows = codecs.BOM_UTF8 + clean.replace(b"\n", b"\r\n")
    assert served[name].answer(windows, "text/plain") == served[name].answer(clean)


def labels(body):
    return [prediction["label"] for prediction in body["predictions"]]


@pytest.mark.parametrize("name", SENTIMENT)
def test_sentiment_labels_a_positive_and_a_negative_text(served, name):
    assert served[name].answer(sample_request(name)) == {
        "predictions": [{"label": "POSITIVE", "score": pytest.approx(1, abs=0.01)}]
    }
    assert labels(served[name].answer({"text": "A tedious waste of time."})) == ["NEGATIVE"]


@pytest.mark.parametrize("name", SENTIMENT)
def test_sentiment_gives_each_request_in_a_batch_its_own_answers_in_order(served, name):
    good, bad = "I loved it. ", "I hated it. "
    queries = [[good * 30, bad], [], [bad * 9, good, bad * 2], [good * 3]]
    replies = served[name].send([{"text": query} for query in queries])
    assert [labels(reply.body) for reply in replies] == [
        ["POSITIVE", "NEGATIVE"],
        [],
        ["NEGATIVE", "POSITIVE", "NEGATIVE"],
        ["POSITIVE"],
    ]


@pytest.mark.parametrize("name", SENTIMENT)
def test_sentiment_answers_a_text_longer_than_512_tokens(served, name):
    assert labels(served[name].answer({"text": "I hated it. " * 100_000})) == ["NEGATIVE"]


@pytest.mark.parametrize("name", SENTIMENT)
def test_sentiment_gives_no_predictions_for_no_texts(served, name):
    assert served[name].answer({"text": []}) == {"predictions": []}


def test_image_gives_the_five_most_likely_classes(served):
    predictions = served["image"].answer(sample_request("image"), "image/jpeg")["predictions"]
    assert predictions[0] == {
        "class_id": 409,
        "class_name": "analog clock",
        "probability": pytest.approx(0.9, abs=0.1),
    }
    probabilities = [prediction["probability"] for prediction in predictions]
    assert len(probabilities) == 5
    assert probabilities == sorted(probabilities, reverse=True)


def test_image_knows_a_photograph_however_it_was_saved(served):
    photo = inputs.palace()
    files = [
        inputs.saved(photo, "JPEG"),
        inputs.saved(photo, "PNG"),
        inputs.saved(photo.convert("RGBA"), "PNG"),
        inputs.saved(photo.convert("L"), "JPEG"),
        inputs.on_its_side(photo),
        sample_request("image"),
    ]
    replies = served["image"].send(files, "application/x-image")
    best = [reply.body["predictions"][0]["class_name"] for reply in replies]
    assert best == ["palace"] * 5 + ["analog clock"]


@pytest.mark.parametrize(
    "media_type",
    ["audio/wav", "audio/x-wav", "audio/wave", "audio/vnd.wave", "application/octet-stream"],
)
def test_audio_transcribes_a_wav_file_under_any_of_its_media_types(served, media_type):
    assert served["audio"].answer(sample_request("audio"), media_type) == {"transcription": SPOKEN}


@pytest.mark.parametrize("key", ["audio", "data"])
def test_audio_takes_base64(served, key):
    body = {key: base64.encodebytes(sample_request("audio")).decode()}
    assert served["audio"].answer(body) == {"transcription": SPOKEN}


@pytest.mark.parametrize(
    ("file_format", "media_type", "rate", "channels"),
    [
        ("WAV", "audio/wav", 8_000, 1),
        ("WAV", "audio/wav", 48_000, 6),
        ("FLAC", "audio/flac", 44_100, 2),
        ("MP3", "audio/mpeg", 44_100, 2),
        ("OGG", "audio/ogg", 16_000, 1),
    ],
)
def test_audio_takes_any_format_rate_and_channels(served, file_format, media_type, rate, channels):
    file = inputs.recorded(np.tile(inputs.speech(rate), (channels, 1)).T, rate, file_format)
    assert served["audio"].answer(file, media_type) == {"transcription": SPOKEN}


def test_audio_loses_and_repeats_nothing_where_two_windows_meet(served):
    # The windows meet at 18 s, in the middle of the fourth of five sentences.
    sentence_and_pause = np.zeros(int(5.6 * 44_100))
    sentence = inputs.speech(44_100)
    sentence_and_pause[: len(sentence)] = sentence
    file = inputs.recorded(np.tile(sentence_and_pause, 5)[: 25 * 44_100], 44_100, "MP3")
    assert served["audio"].answer(file) == {"transcription": " ".join([SPOKEN] * 5)}


@pytest.mark.parametrize("samples", [10, 16_000])
def test_audio_transcribes_silence_as_empty_text(served, samples):
    file = inputs.recorded(np.zeros(samples), 16_000)
    assert served["audio"].answer(file) == {"transcription": ""}


def test_tabular_gives_a_probability_for_each_species(served):
    sure, unlikely = pytest.approx(1, abs=0.02), pytest.approx(0, abs=0.02)
    assert served["tabular"].answer(sample_request("tabular")) == {
        "prediction": "setosa",
        "confidence": sure,
        "probabilities": {"setosa": sure, "versicolor": unlikely, "virginica": unlikely},
    }


def test_tabular_names_nine_in_ten_held_out_flowers(served):
    iris = load_iris()
    rows, species = inputs.held_out(iris)
    replies = served["tabular"].send([{"data": row} for row in rows])
    predictions = np.array([reply.body["prediction"] for reply in replies])
    assert np.mean(predictions == iris.target_names[species]) >= 0.9


def test_batching_puts_similar_texts_close_whatever_shares_their_batch(served):
    texts = ["A dog runs on the beach.", "A puppy races along the shore.", "Tax is due. " * 5_000]
    replies = served["batching"].send([{"text": text} for text in texts])
    dog, puppy, tax = (np.array(reply.body["embedding"]) for reply in replies)
    assert dog @ puppy > 0.5 > 0.2 > dog @ tax
    alone = served["batching"].answer({"text": texts[0]})
    assert alone == {"embedding": pytest.approx(dog.tolist(), abs=1e-4), "batch_size": 1}


def test_batching_merges_concurrent_requests_past_serves_default_limit(served):
    replies = served["batching"].send([sample_request("batching")] * 96)
    assert 5 < max(reply.body["batch_size"] for reply in replies) <= 32


def test_batchings_client_shows_that_only_concurrent_requests_merge(served):
    client = [sys.executable, PACKAGES / "batching/client.py", "--requests", "32"]
    printed = subprocess.check_output([*client, f"{served['batching'].url}/invocations"], text=True)
    in_turn, at_once = (float(line.split()[-1]) for line in printed.splitlines())
    assert in_turn == 1 < at_once


def test_entities_point_into_the_original_text(served):
    text = "  😀 Angela Merkel spoke in Berlin.\r\n\r\nThen Dr. Zoë Müller of Siemens left Berlin. "
    entities = served["entities"].answer({"text": text})["entities"]
    assert [(text[span["start"] : span["end"]], span["label"]) for span in entities] == [
        ("Angela Merkel", "PER"),
        ("Berlin", "LOC"),
        ("Zoë Müller", "PER"),
        ("Siemens", "ORG"),
        ("Berlin", "LOC"),
    ]
    assert all(span["text"] == text[span["start"] : span["end"]] for span in entities)
    assert entities[-1]["start"] == text.rindex("Berlin")


def test_entities_drops_what_the_tagger_is_unsure_of(served):
    entities = served["entities"].answer({"text": "They played Halo in London."})["entities"]
    assert [span["text"] for span in entities] == ["London"]


def test_entities_reads_to_the_end_of_a_sentence_longer_than_its_window(served):
    text = "and then " * 270 + "Angela Merkel went to Paris"
    entities = served["entities"].answer({"text": text})["entities"]
    assert [(span["text"], span["start"]) for span in entities] == [
        ("Angela Merkel", text.index("Angela")),
        ("Paris", text.index("Paris")),
    ]


def test_entities_finds_none_in_a_blank_text(served):
    assert served["entities"].answer({"text": " \n"}) == {"entities": []}
