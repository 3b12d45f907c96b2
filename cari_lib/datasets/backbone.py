"""The pretrained ResNet-50 that turns a photograph into 2,048 numbers."""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval
from torch.utils.checkpoint import checkpoint

from cari_lib.datasets.files import MissingDataError

NAME = "microsoft/resnet-50"
COMMIT = "34c2154c194f829b11125337b98c8f5f9965ff19"
WIDTH = 2048
IMAGES_AT_ONCE = 2  # when it trains on a CPU; its activations take 85 MB for each

MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's three channels


class Backbone(nn.Module):
    """Maps normalised images, rows x 3 x side x side, to rows x `width` features."""

    def __init__(self, resnet: nn.Module, width: int) -> None:
        super().__init__()
        self.resnet, self.width = resnet, width
        self.eval()

    def train(self, mode: bool = True) -> "Backbone":
        """As the CSG authors do on PACS, batch normalisation keeps ImageNet's statistics."""
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        if images.device.type != "cpu":
            return self._features(images)
        if not torch.is_grad_enabled():
            return torch.cat([self._features(part) for part in images.split(8)])
        # Computing the activations again costs a third more time, and saves gigabytes.
        parts = images.split(IMAGES_AT_ONCE)
        return torch.cat([checkpoint(self._features, part, use_reentrant=False) for part in parts])

    def _features(self, images: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        return self.resnet(images).pooler_output.flatten(1)

    def freeze(self) -> "Backbone":
        """Fold each batch normalisation into its convolution: the same function, but faster."""
        for layer in list(self.modules()):
            convolution, norm = (getattr(layer, n, None) for n in ("convolution", "normalization"))
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                layer.convolution = fuse_conv_bn_eval(convolution, norm)
                layer.normalization = nn.Identity()
            if isinstance(layer, nn.ReLU):
                layer.inplace = True
        return self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def load_backbone() -> Backbone:
    """The first call downloads 100 MB into the Hugging Face cache."""
    from transformers import ResNetForImageClassification

    try:
        model = ResNetForImageClassification.from_pretrained(
            NAME, revision=COMMIT, use_safetensors=True
        )
    except OSError as error:
        raise MissingDataError(
            f"the weights of {NAME} are not in the Hugging Face cache, and could not be "
            f"downloaded: {error}"
        ) from None
    return Backbone(model.resnet, WIDTH)


def normalise(pixels: Tensor) -> Tensor:
    """From rows x side x side x 3, from 0 to 255, to what the backbone takes."""
    mean, spread = (torch.tensor(values, device=pixels.device) for values in (MEAN, SPREAD))
    return ((pixels / 255 - mean) / spread).permute(0, 3, 1, 2)
