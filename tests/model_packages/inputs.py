"""The example packages, and real input for them."""

from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile
from PIL import ExifTags, Image
from scipy.signal import resample_poly
from sklearn.datasets import load_sample_image
from sklearn.model_selection import train_test_split

PACKAGES = Path(__file__).parents[2] / "model_packages"
SENTIMENT = ("sentiment", "sentiment_packed")
CONFIGURED = (*SENTIMENT, "image", "audio", "tabular", "batching", "entities")
SPOKEN = "PLEASE OPEN THE WINDOW AND CLOSE THE DOOR"


def sample_request(package):
    [path] = (PACKAGES / package).glob("sample_request.*")
    return path.read_bytes()


def palace():
    """A photograph of the Summer Palace in Beijing."""
    return Image.fromarray(load_sample_image("china.jpg"))


def saved(image, file_format, **options):
    file = BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def on_its_side(image, file_format="JPEG"):
    """As a camera held upright stores it: rotated, with an EXIF orientation tag."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Make] = "Camera"
    return saved(image.transpose(Image.Transpose.ROTATE_90), file_format, exif=exif, quality=95)


def speech(rate):
    samples, own_rate = soundfile.read(BytesIO(sample_request("audio")))
    return resample_poly(samples, rate, own_rate) * 0.8


def recorded(samples, rate, file_format="WAV", subtype=None):
    file = BytesIO()
    soundfile.write(file, np.asarray(samples), rate, subtype, format=file_format)
    return file.getvalue()


def held_out(data):
    """The rows and labels that train.py holds out."""
    _, rows, _, answers = train_test_split(
        data.data, data.target, test_size=0.3, stratify=data.target, random_state=0
    )
    return rows.tolist(), answers.tolist()
