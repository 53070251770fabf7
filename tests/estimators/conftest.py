import pytest
from sklearn import datasets
from sklearn.model_selection import train_test_split


@pytest.fixture
def load_split():
    """Returns a function that loads a scikit-learn data set as (train, test) pairs of (x, y)."""

    def load_split(name):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        x, test_x, y, test_y = train_test_split(x, y, test_size=0.3, stratify=y, random_state=0)
        return (x, y), (test_x, test_y)

    return load_split
