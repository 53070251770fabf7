"""`gqsim features`: converts images to the feature files that `reproduce` and `fit` read."""

from pathlib import Path

import click


@click.command("features")
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out",
    "output_directory",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The output directory for X.npy and Y.csv.",
)
@click.option(
    "--weights",
    "model_name",
    default="timm/resnet18.a1_in1k",
    show_default=True,
    help="The name of a timm model on Hugging Face.",
)
def command(directory: Path, output_directory: Path, model_name: str) -> None:
    """Extract ResNet-18 features from images.

    DIRECTORY has one subdirectory per class, directly or inside `train` and `val`.
    """
    from gqsim_cirq.datasets import images

    # An existing X_test.npy from other images would be read as the test rows of this run.
    if any(output_directory.glob("[XY]*")):
        raise click.UsageError(
            f"{output_directory} already has feature files. Choose another directory for --out."
        )
    splits = images.find_images(directory)
    images.write_features(splits, images.load_feature_extractor(model_name), output_directory)
    image_count = sum(map(len, splits.values()))
    click.echo(f"Wrote the features of {image_count:,} images to {output_directory}.")
    click.echo(f"Next: gqsim reproduce tutorial --data {output_directory}")
