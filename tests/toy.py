"""Lines so easy, and a network so small, that training takes a second."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

ALPHABET = "ABEHKOSX"
# 200 lines and 6 epochs bring it to a CER near 0.
TINY_SPEC = "[1,16,0,1 Ct3,3,8 Mp2,2 S8,1 Lfx32 O1c1]"


def write_lines(folder, count, seed=0):
    """Writes `count` pairs of 0000.png and 0000.gt.txt, of 4 to 6 letters each. Gives the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    random, font = np.random.default_rng(seed), ImageFont.load_default(14)
    for index in range(count):
        text = "".join(random.choice(list(ALPHABET), random.integers(4, 7)))
        image = Image.new("L", (12 * len(text) + 8, 16), 255)
        for place, letter in enumerate(text):
            ImageDraw.Draw(image).text((10 + 12 * place, 8), letter, fill=0, font=font, anchor="mm")
        image.save(folder / f"{index:04}.png")
        (folder / f"{index:04}.gt.txt").write_text(f"{text}\n")
    return folder
