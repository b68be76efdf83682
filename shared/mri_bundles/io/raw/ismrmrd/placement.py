"""Where the images of a raw scan lie in the patient. An affine maps (column, row, slice) to RAS millimetres."""

import numpy as np

from mri_bundles.io.geometry import LPS_TO_RAS

_SAME_PLACE_MM = 0.05


def placed_affine(
    heads: np.ndarray, pixel_mm: tuple[float, float], thickness_mm: float, centre: tuple[int, int]
) -> np.ndarray | None:
    """From one ISMRMRD readout head per slice. None unless the slices are parallel and evenly spaced.

    A head gives, in LPS, the directions of the image's axes and the position of the pixel `centre` (row, column).
    """
    directions = np.stack([heads[name] for name in ("phase_dir", "read_dir", "slice_dir")], -1).astype(float)
    axes, positions = directions[0], heads["position"].astype(float)
    if not (np.allclose(axes.T @ axes, np.eye(3), atol=1e-3) and np.allclose(directions, axes, atol=1e-3)):
        return None
    step = axes[:, 2] * thickness_mm
    if len(heads) > 1:
        step = (positions[-1] - positions[0]) / (len(heads) - 1)
    evenly_spaced = np.allclose(np.diff(positions, axis=0), step, rtol=0, atol=_SAME_PLACE_MM)
    if not (evenly_spaced and abs(step @ axes[:, 2]) > _SAME_PLACE_MM):
        return None
    lps = np.eye(4)
    lps[:3, :3] = np.column_stack([axes[:, 0] * pixel_mm[1], axes[:, 1] * pixel_mm[0], step])
    lps[:3, 3] = positions[0] - lps[:3, :2] @ centre[::-1]
    return LPS_TO_RAS @ lps
