import numpy as np
import pandas as pd
import pytest

from fairtrain.data import splits
from tests.support import encoder_for

SHARES = (0.6, 0.2, 0.2)


@pytest.mark.parametrize("seed", range(5))
def test_stratified_parts_cover_the_rows_with_each_stratum_in_proportion(seed):
    strata = np.random.default_rng(seed).choice(5, 1000, p=[0.6, 0.3, 0.08, 0.018, 0.002])
    parts = splits.split_stratified(strata, SHARES, seed)
    assert sorted(np.concatenate(parts)) == list(range(1000))
    for part, share in zip(parts, SHARES, strict=True):
        assert len(part) == 1000 * share
        np.testing.assert_allclose(
            np.bincount(strata[part], minlength=5),
            share * np.bincount(strata, minlength=5),
            atol=2.5,
        )


def test_a_split_by_date_trains_on_the_past():
    dates = pd.Series(pd.to_datetime(np.random.default_rng(0).integers(50, size=500), unit="D"))
    train, val, test = (dates[part] for part in splits.split_by_date(dates, SHARES))
    assert train.max() < val.min() and val.max() < test.min()


def test_a_split_by_person_keeps_each_persons_rows_together():
    people = pd.Series([f"{'Pp'[row % 2]}{row // 4}" for row in range(400)])
    parts = [
        set(people[part].str.lower()) for part in splits.split_by_person(people, SHARES, seed=0)
    ]
    assert [len(part) for part in parts] == [60, 20, 20] and len(set.union(*parts)) == 100


def test_the_encoding_of_a_hand_worked_table():
    table = pd.DataFrame(
        {"c": ["x", "y", "z"], "n": [10, 20, 50], "b": ["no", "yes", "no"], "two": [3.5, 7.0, 7.0]}
    )
    encoder = encoder_for(table)
    assert encoder.output_names == ["n", "b=yes", "two", "c=x", "c=y", "c=z"]
    np.testing.assert_allclose(
        encoder.encode(table), [[0, 0, 0, 1, 0, 0], [0.25, 1, 1, 0, 1, 0], [1, 0, 1, 0, 0, 1]]
    )
    rows = encoder.encode(table)
    pd.testing.assert_frame_equal(
        encoder.decode(rows[::-1], rows, table, np.arange(3)), table[::-1].reset_index(drop=True)
    )
