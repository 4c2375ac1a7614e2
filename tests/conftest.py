import os

import matplotlib
import pytest

import pyramids as pyr
from pyramids.demo import CLASSES

matplotlib.use("Agg")
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(scope="session")
def scenes():
    """Training images of two sizes, with their masks."""
    small, large = pyr.composed_scenes(4, (48, 64)), pyr.composed_scenes(4, (70, 56), seed=2)
    return small[0] + large[0], small[1] + large[1]


@pytest.fixture(scope="session")
def unseen():
    return pyr.composed_scenes(4, (56, 72), seed=1)


@pytest.fixture(scope="session")
def fitted(scenes):
    """One model of each kind that takes masks. Tests must not change them."""
    return {
        "crf": pyr.Annotator(class_names=CLASSES, max_samples=8000, region_size=12).fit(*scenes),
        "hmrf": pyr.HMRFAnnotator(class_names=CLASSES, n_regions=(150, 15)).fit(*scenes),
        "shmm": pyr.SpatialHMMAnnotator(class_names=CLASSES, block_size=4).fit(*scenes),
    }


@pytest.fixture(params=["crf", "hmrf", "shmm"])
def model(request, fitted):
    return fitted[request.param]
