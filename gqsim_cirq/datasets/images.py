"""Extracts features from directories of images. Requires the optional extra `images`."""

import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from tqdm.auto import tqdm

from gqsim_cirq._utils.io import atomic_writer
from gqsim_cirq.datasets.names import format_names
from gqsim_cirq.datasets.output import write_csv

MAX_IMAGES = 1_000_000
_BATCH_SIZE = 32
_IMAGE_EXTENSIONS = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
# The suffix of the output file names, by the directory name of a split.
_SPLIT_SUFFIXES = {"train": "", **dict.fromkeys(["test", "val", "valid", "validation"], "_test")}

# Maps a batch of images to features of shape (image_count, feature_count).
type FeatureExtractor = Callable[[Sequence[Image.Image]], np.ndarray]
# The path and class name of each image, by split suffix.
type ImageSplits = dict[str, list[tuple[Path, str]]]


def find_images(directory: str | os.PathLike[str]) -> ImageSplits:
    """Lists the training images under the key "", and any test images under "_test".

    `directory` has one subdirectory per class, directly or inside `train` and `val` or `test`.
    """
    directory = Path(directory)
    split_paths = [p for p in _list_subdirectories(directory) if p.name.lower() in _SPLIT_SUFFIXES]
    if not any(path.name.lower() == "train" for path in split_paths):
        split_paths = [directory]
    splits: ImageSplits = {}
    for split_path in split_paths:
        suffix = "" if split_path is directory else _SPLIT_SUFFIXES[split_path.name.lower()]
        if suffix in splits:
            names = format_names([path.name for path in split_paths])
            raise ValueError(f"{directory} has the splits {names}, but only one can be held out.")
        splits[suffix] = [
            (path, class_path.name)
            for class_path in _list_subdirectories(split_path)
            for path in _list_image_files(class_path)
        ]
        if not 0 < len(splits[suffix]) <= MAX_IMAGES:
            raise ValueError(
                f"The subdirectories of {split_path} have {len(splits[suffix]):,} images. There "
                f"must be one subdirectory per class, with 1 to {MAX_IMAGES:,} images in total."
            )
    return splits


def write_features(
    splits: ImageSplits, extractor: FeatureExtractor, output_directory: Path
) -> None:
    """Writes X{suffix}.npy and Y{suffix}.csv for each split, after all images have been read."""
    features = {
        suffix: _extract_features([path for path, _ in images], extractor)
        for suffix, images in splits.items()
    }
    for suffix, images in splits.items():
        with atomic_writer(output_directory / f"X{suffix}.npy") as file:
            np.save(file, features[suffix])
        labels = pd.DataFrame({"class": [class_name for _, class_name in images]})
        write_csv(labels, output_directory / f"Y{suffix}.csv")


def load_feature_extractor(model_name: str) -> FeatureExtractor:
    """Loads the timm model `model_name` from Hugging Face, without its classification layer."""
    try:
        import timm
        import torch
    except ImportError:
        raise ValueError(
            "Image features require PyTorch and timm. In your clone of the project, run: "
            "pip install '.[images]'"
        ) from None
    # In training mode, batch normalization would make features depend on the rest of the batch.
    model = timm.create_model(f"hf-hub:{model_name}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def extract_features(images: Sequence[Image.Image]) -> np.ndarray:
        with torch.inference_mode():
            return model(torch.stack([transform(image) for image in images])).numpy()

    return extract_features


def _extract_features(paths: Sequence[Path], extractor: FeatureExtractor) -> np.ndarray:
    batches = list(itertools.batched(paths, _BATCH_SIZE, strict=False))
    progress = tqdm(batches, desc="Images", leave=False, disable=None)
    return np.vstack([extractor([_read_image(path) for path in batch]) for batch in progress])


def _read_image(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as an image ({error}). Remove it.") from None


def _list_subdirectories(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("[!.]*") if path.is_dir())


def _list_image_files(directory: Path) -> list[Path]:
    return sorted(p for p in directory.rglob("[!.]*") if p.suffix.lower() in _IMAGE_EXTENSIONS)
