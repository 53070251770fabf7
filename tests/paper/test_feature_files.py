import numpy as np

from gqsim_cirq.paper.feature_files import load_features


def test_load_features_keeps_repeated_rows_on_one_side(tmp_path, rng):
    np.savetxt(tmp_path / "X.txt", np.tile(rng.normal(size=(20, 3)), (3, 1)))
    np.savetxt(tmp_path / "Y.txt", np.arange(60) % 2)
    data = load_features(tmp_path, seed=0)
    training_rows, test_rows = (
        set(dataset.table.itertuples(index=False)) for dataset in (data.train, data.test)
    )
    assert (len(data.train), len(data.test)) == (42, 18)
    assert not training_rows & test_rows
