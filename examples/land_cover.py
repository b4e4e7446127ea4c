"""Classify a four-band image from each pixel's 3 x 3 neighbourhood, as with the Statlog satellite data.

The scene is generated, so that the truth is known everywhere. This needs matplotlib, and writes a picture:

    python examples/land_cover.py [land_cover.png]
"""

import sys
import tempfile

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

import vicinal

SIZE = 160
# Each cover's colour on the map, and its brightness in green, red and two near-infrared bands.
COVERS = {
    "water": ("#3b6fb6", [52, 44, 36, 30]),
    "forest": ("#2f6b3c", [50, 42, 92, 96]),
    "crops": ("#a5c956", [60, 54, 108, 112]),
    "damp soil": ("#8a6a4b", [72, 82, 86, 70]),
    "dry soil": ("#e0c38c", [86, 102, 106, 86]),
}


def make_scene(rng):
    """Fields around random centres, each of one cover, as a noisy sensor sees them."""
    centres, covers = rng.uniform(0, SIZE, (60, 2)), rng.integers(len(COVERS), size=60)
    pixels = np.indices((SIZE, SIZE)).transpose(1, 2, 0)
    truth = covers[np.linalg.norm(pixels[:, :, None] - centres, axis=3).argmin(axis=2)]
    brightness = np.array([bands for _, bands in COVERS.values()])
    return brightness[truth] + rng.normal(0, 16, (SIZE, SIZE, 4)), truth


def windows(image, side):
    """One row for each pixel: the bands of the side x side pixels around it."""
    padded = np.pad(image, [(side // 2,) * 2, (side // 2,) * 2, (0, 0)], "edge")
    return sliding_window_view(padded, (side, side), (0, 1)).reshape(SIZE * SIZE, -1)


def main(picture="land_cover.png"):
    rng = np.random.default_rng(0)
    (surveyed, labels), (image, truth) = make_scene(rng), make_scene(rng)
    sample = rng.choice(SIZE * SIZE, 4000, replace=False)
    maps = {"Truth": truth}
    with tempfile.TemporaryDirectory() as folder, vicinal.Client.local(folder) as client:
        for title, side in [("One pixel", 1), ("3 x 3 pixels", 3)]:
            model = client.train("cover", windows(surveyed, side)[sample], labels.ravel()[sample], params={"k": "auto"})
            found = client.predict(model, windows(image, side)).values.reshape(SIZE, SIZE)
            maps[f"{title}, k={model.params['k']}: {np.mean(found != truth):.1%} wrong"] = found

    figure = Figure(figsize=(12, 3.3), layout="constrained")
    scene, *panels = figure.subplots(1, 4, subplot_kw={"xticks": [], "yticks": []})
    scene.imshow(np.clip(image[..., [3, 1, 0]] / 140, 0, 1))
    scene.set_title("A new scene, in false colour")
    palette = ListedColormap([colour for colour, _ in COVERS.values()])
    for panel, (title, covers) in zip(panels, maps.items(), strict=True):
        shown = panel.imshow(covers, cmap=palette, vmin=-0.5, vmax=len(COVERS) - 0.5, interpolation="nearest")
        panel.set_title(title)
        print(title)
    figure.colorbar(shown, ax=panels, shrink=0.8).set_ticks(range(len(COVERS)), labels=list(COVERS))
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
