"""The orientations 1 to 8 of EXIF and TIFF, which say how stored pixels are turned upright."""

from paracount_storage.images.sources import Pixels, Window

# Whether rows and columns swap, and then the step along each.
_TURNS = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_FLIP_CODES = {(-1, 1): 0, (1, -1): 1, (-1, -1): -1}


def valid_orientation(tag: object) -> int:
    """Viewers ignore any other value, such as the 0 that some phones write."""
    return int(tag) if isinstance(tag, int) and tag in _TURNS else 1


def upright_shape(shape: tuple[int, int], orientation: int) -> tuple[int, int]:
    return shape[::-1] if _TURNS[orientation][0] else shape


def stored_window(window: Window, shape: tuple[int, int], orientation: int) -> Window:
    """Where a window of the upright picture, whose shape is given, lies in the file."""
    swapped, *steps = _TURNS[orientation]
    rows, columns = (
        part if step == 1 else slice(side - part.stop, side - part.start)
        for part, side, step in zip(window, shape, steps, strict=True)
    )
    return (columns, rows) if swapped else (rows, columns)


def stored_outline(corners: list[list[int]], shape: tuple[int, int], orientation: int) -> list[list[int]]:
    """Where an outline of x and y in the upright picture, whose shape is given, lies in the file."""
    (height, width), (swapped, down, across) = shape, _TURNS[orientation]
    moved = [[x if across == 1 else width - x, y if down == 1 else height - y] for x, y in corners]
    moved = [corner[::-1] for corner in moved] if swapped else moved
    # A mirror image runs the other way round, which would turn an outline into a hole.
    return moved[::-1] if swapped != (down != across) else moved


def upright(pixels: Pixels, orientation: int) -> Pixels:
    swapped, down, across = _TURNS[orientation]
    if orientation == 1 or pixels.ndim == 2 or pixels.dtype != "uint8":
        return (pixels.swapaxes(0, 1) if swapped else pixels)[::down, ::across]
    import cv2  # NumPy moves three-byte pixels several times more slowly.

    pixels = cv2.transpose(pixels) if swapped else pixels
    return pixels if down == across == 1 else cv2.flip(pixels, _FLIP_CODES[down, across])
