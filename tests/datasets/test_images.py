import numpy as np
import pytest
from PIL import Image

from gqsim_cirq.datasets import images
from gqsim_cirq.datasets.dataset import read_dataset


def compute_mean_colors(batch):
    return np.array([np.asarray(image).mean(axis=(0, 1)) for image in batch])


@pytest.fixture
def image_directory(tmp_path):
    for split, image_count in (("Train", 3), ("val", 2)):
        for class_name, color in (("=ants", (200, 0, 0, 255)), ("bees", (0, 0, 100, 255))):
            (directory := tmp_path / "photos" / split / class_name).mkdir(parents=True)
            (directory / "._0.png").write_text("macOS metadata")
            for index in range(image_count):
                Image.new("RGBA", (40 + index, 30), color).save(directory / f"{index}.PNG")
    return tmp_path / "photos"


def test_write_features_writes_features_and_labels_of_each_split(image_directory, tmp_path):
    images.write_features(images.find_images(image_directory), compute_mean_colors, tmp_path)
    for suffix, count in (("", 3), ("_test", 2)):
        dataset = read_dataset(tmp_path / f"X{suffix}.npy", str(tmp_path / f"Y{suffix}.csv"))
        assert list(dataset.labels) == ["=ants"] * count + ["bees"] * count
        assert dataset.table.to_numpy().tolist() == [[200, 0, 0]] * count + [[0, 0, 100]] * count


def test_write_features_writes_nothing_if_image_is_corrupt(image_directory, tmp_path):
    (image_directory / "val" / "bees" / "truncated.jpg").write_bytes(b"\xff\xd8")
    splits = images.find_images(image_directory)
    with pytest.raises(ValueError, match="truncated.jpg"):
        images.write_features(splits, compute_mean_colors, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_find_images_requires_class_directories(image_directory):
    assert list(images.find_images(image_directory / "val")) == [""]
    with pytest.raises(ValueError, match="one subdirectory per class"):
        images.find_images(image_directory / "val" / "bees")


def test_load_feature_extractor_gives_features_independent_of_batch(rng, monkeypatch):
    """This fails in training mode. The weights are random, so nothing is downloaded."""
    timm = pytest.importorskip("timm")
    untrained_model = timm.create_model("resnet18", num_classes=0)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: untrained_model)
    batch = [Image.fromarray(rng.integers(0, high, (50, 60, 3), "uint8")) for high in (99, 255)]
    extractor = images.load_feature_extractor("any")
    assert extractor(batch).shape == (2, 512)
    np.testing.assert_allclose(extractor(batch)[:1], extractor(batch[:1]), atol=1e-4)
