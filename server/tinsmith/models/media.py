"""Images and PDFs, in the form in which a model is shown them."""

import base64
import io
import re
from typing import Literal

from pydantic import BaseModel

from tinsmith.errors import Invalid, TooLarge

Kind = Literal["images", "pdfs"]
KINDS: frozenset[Kind] = frozenset({"images", "pdfs"})
MAX_MB: dict[Kind, int] = {"images": 50, "pdfs": 10}
SIGNATURE_BYTES = 12
_PDF = "application/pdf"
_IMAGE_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_MAX_PIXELS = 80_000_000
# Claude refuses a longer side once a prompt holds over 20 images.
_LONGEST_SIDE = 2000
_LARGEST_PNG = 1 << 20


class Media(BaseModel):
    path: str
    media_type: str
    base64: str

    @property
    def kind(self) -> Kind:
        return "pdfs" if self.media_type == _PDF else "images"


def kind_of(start: bytes) -> Kind | None:
    """Whether a file is an image or a PDF, by its first bytes. Providers refuse a wrong type."""
    if start.startswith(b"%PDF-"):
        return "pdfs"
    return "images" if _IMAGE_SIGNATURE.match(start) else None


def load(path: str, content: bytes) -> Media:
    """A file as a model is shown it. This blocks while it scales an image."""
    media_type, content = (_PDF, content) if kind_of(content) == "pdfs" else _scaled(path, content)
    return Media(path=path, media_type=media_type, base64=base64.b64encode(content).decode())


def _scaled(path: str, content: bytes) -> tuple[str, bytes]:
    """An image's type and bytes, once upright and small enough for every provider. PNG keeps text sharp."""
    from PIL import Image, ImageOps

    try:
        opened = Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "GIF", "WEBP"])
        if opened.width * opened.height > _MAX_PIXELS:
            raise Image.DecompressionBombError
        lossless = opened.format in ("PNG", "GIF")
        opened.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        upright = ImageOps.exif_transpose(opened).convert("RGBA")
    except Image.DecompressionBombError:
        raise TooLarge("file_too_large", f"{path!r} has over {_MAX_PIXELS:,} pixels.") from None
    except (OSError, SyntaxError, ValueError):
        raise Invalid("bad_image", f"{path!r} is a damaged image.") from None
    image = Image.new("RGB", upright.size, "white")
    image.paste(upright, mask=upright)
    if lossless:
        image.save(png := io.BytesIO(), "PNG")
        if png.tell() <= _LARGEST_PNG:
            return "image/png", png.getvalue()
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return "image/jpeg", jpeg.getvalue()
