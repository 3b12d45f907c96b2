"""LIME: which patches of an image a model's probability rests on. Captum does the fitting."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cari_lib.datasets.backbone import normalise
from cari_lib.helpers.checks import check_count

PATCHES = 20
KERNEL_WIDTH = 0.25
PIXELS_AT_ONCE = 8 * 224**2


def find_patches(pixels: np.ndarray) -> np.ndarray:
    """Number each pixel by its superpixel, from 0. There are about `PATCHES` of them."""
    from skimage.segmentation import slic

    return slic(pixels, n_segments=PATCHES, compactness=30, start_label=0)


def lime_weights(
    predict: Callable[[Tensor], Tensor],
    pixels: np.ndarray,
    patches: np.ndarray,
    samples: int,
    seed: int = 0,
) -> np.ndarray:
    """The weight of each patch for each model, models x patches.

    `predict` maps normalised images to one probability for each model, images x models. A patch
    that is off takes ImageNet's mean colour. All models are asked about the same images, once.
    """
    from captum._utils.models.linear_model import SkLearnRidge
    from captum.attr import Lime
    from captum.attr._core.lime import get_exp_kernel_similarity_function

    image, place = normalise(torch.tensor(pixels)[None]), torch.tensor(patches)
    answers: dict[bytes, Tensor] = {}

    def ask(masks: Tensor) -> Tensor:
        if (key := masks.numpy().tobytes()) not in answers:
            with torch.no_grad():
                answers[key] = predict(image * masks[:, None, place]).cpu()
        return answers[key]

    nearness = get_exp_kernel_similarity_function("cosine", KERNEL_WIDTH)
    lime, all_on = Lime(ask, SkLearnRidge(alpha=1), nearness), torch.ones(1, int(place.max()) + 1)
    how = {
        "n_samples": check_count("samples", samples, low=2),
        "perturbations_per_eval": max(PIXELS_AT_ONCE // patches.size, 1),
    }
    weights = []
    for model in range(ask(all_on).shape[1]):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            weights.append(lime.attribute(all_on, target=model, **how)[0])
    return torch.stack(weights).numpy()
