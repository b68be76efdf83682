"""The before/after picture of a run."""

from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from mri_bundles.io.files import atomic
from mri_bundles.transforms.sample import Sample, tensors_of
from mri_bundles.workflow.distributed import is_main
from mri_bundles.workflow.engines import CaseEvents

PANEL, TITLE = 384, 28


def _plane(case: Sample, key: str, index: int) -> np.ndarray:
    plane = tensors_of(case)[key].numpy()[0, :, :, index]
    return plane.T if "file_affine" in case else plane  # a prostate's x runs across the page


def _panel(plane: np.ndarray, white: float) -> Image.Image:
    image = Image.fromarray((plane / max(white, 1e-30)).clip(0, 1).astype(np.float32) * 255)
    size = (round(PANEL * image.width / image.height), PANEL)
    return image.resize(size, Image.Resampling.BICUBIC).convert("L")


def _reconstruction_panels(case: Sample) -> dict[str, Image.Image]:
    titles = {"image": "input", "pred": "reconstruction", "reference": "fully sampled"}
    planes = {title: _plane(case, key, case["pred"].shape[-1] // 2) for key, title in titles.items() if key in case}
    return {title: _panel(plane, float(np.percentile(plane, 99.7))) for title, plane in planes.items()}


def _detection_panels(case: Sample) -> dict[str, Image.Image]:
    index = int(case["pred"].numpy()[0].max((0, 1)).argmax())
    plane, heatmap = _plane(case, "image", index), _plane(case, "pred", index)
    scan = _panel(plane, float(np.percentile(plane, 99.7))).convert("RGB")
    overlay = scan.copy()
    overlay.paste("#ff3b1d", mask=_panel(heatmap, 1.25))
    for key, colour in (("searched", "#58a6ff"), ("lesions", "#39ff88")):
        if key in case:
            region = _panel(_plane(case, key, index), 1).point(lambda value: 255 * (value > 127))
            overlay.paste(colour, mask=region.filter(ImageFilter.FIND_EDGES))
    legend = f"heatmap (peak {heatmap.max():.2f}), searched: blue" + ", lesion: green" * ("lesions" in case)
    return {"scan": scan, legend: overlay}


class SavePicture:
    """Writes before_after.png of the first case, and leaves it in `engine.state.picture`."""

    def __init__(self, *, output_dir: str) -> None:
        self.path = Path(output_dir) / "before_after.png"

    def attach(self, engine: Engine) -> None:
        if is_main():
            engine.add_event_handler(Events.EPOCH_STARTED, lambda: setattr(engine.state, "picture", None))
            engine.add_event_handler(CaseEvents.READY, self._draw)

    def _draw(self, engine: Any) -> None:
        if engine.state.picture is not None:
            return
        case = engine.state.case
        panels = _detection_panels(case) if "candidates" in case else _reconstruction_panels(case)
        sheet = Image.new("RGB", (sum(panel.width + 4 for panel in panels.values()), PANEL + TITLE))
        left = 0
        for title, panel in panels.items():
            sheet.paste(panel, (left, TITLE))
            ImageDraw.Draw(sheet).text((left + 6, 5), title, "white", ImageFont.load_default(15))
            left += panel.width + 4
        engine.state.picture = np.asarray(sheet)
        with atomic(self.path) as partial:
            sheet.save(partial, compress_level=1)
