"""Draws the text that it is sent, and reads it back with tesseract."""

import ctypes
import ctypes.util
import shutil

import pytesseract
from PIL import Image, ImageDraw
from ray import serve


@serve.deployment
async def read(request):
    image = Image.new("L", (600, 120), "white")
    ImageDraw.Draw(image).text((20, 20), await request.json(), font_size=64)
    return {
        "text": pytesseract.image_to_string(image).strip(),
        "library": pytesseract.__file__,
        "python": shutil.which("python3"),
        "zbar": hasattr(ctypes.CDLL(ctypes.util.find_library("zbar")), "zbar_version"),
    }


app = read.bind()
