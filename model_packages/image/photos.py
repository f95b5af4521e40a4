"""Decodes an image file as a viewer would show it: upright, in RGB, with no transparency."""

from io import BytesIO

from PIL import Image, ImageOps, UnidentifiedImageError

# A fixed list, because Pillow runs external programs to decode some other formats.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP")
MAX_PIXELS = 64_000_000


class UnreadablePhotoError(Exception):
    pass


def read_photo(data: bytes, side: int) -> Image.Image:
    """The centre of the picture, upright, as an RGB square of `side` pixels."""
    try:
        photo = Image.open(BytesIO(data), formats=FORMATS)
        # A large JPEG decodes far faster at a fraction of its size.
        photo.draft("RGB", (2 * side, 2 * side))
        if photo.width * photo.height > MAX_PIXELS:
            raise ValueError(f"{photo.width} x {photo.height} is over {MAX_PIXELS:,} pixels")
        turn_upright(photo)
        return ImageOps.fit(to_rgb(photo), (side, side), Image.Resampling.BILINEAR)
    except UnidentifiedImageError as error:
        message = f"the body is not an image; send the bytes of one of {', '.join(FORMATS)}"
        raise UnreadablePhotoError(message) from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UnreadablePhotoError(f"cannot read the image: {error}") from error


def turn_upright(photo: Image.Image) -> None:
    # Read the tags, then drop their bytes: Pillow would rewrite them, and fail on a malformed one.
    photo.getexif()
    photo.info.pop("exif", None)
    ImageOps.exif_transpose(photo, in_place=True)


def to_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode == "I;16":
        # Pillow clips 16-bit grey, which would leave the picture white.
        photo = photo.point(lambda value: value / 257).convert("L")
    if photo.has_transparency_data:
        # Dropping the alpha channel would show the colours of transparent pixels.
        background = Image.new("RGBA", photo.size, "white")
        photo = Image.alpha_composite(background, photo.convert("RGBA"))
    return photo.convert("RGB")
