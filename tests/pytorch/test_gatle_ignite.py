"""gatle-ignite's own trainer, with `build_dataloader` in place of its function."""

import pytest

from .gatle_task import fit
from .jobs import indices

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("length", [None, 2, 4])
def test_it_trains_validates_and_resumes_after_every_epoch(tmp_path, length):
    whole, validated = fit(tmp_path / "whole", max_epochs=3, train_length=length)
    assert len(set(map(str, whole))) == len(whole) == 3 * (length or 3)
    assert indices(validated) == [[0, 1, 2, 3], [4]] * 3
    options = {"train_length": length, "resume": True}
    jobs = [fit(tmp_path / "jobs", max_epochs=n, **options)[0] for n in (1, 2, 3)]
    assert [batch for job in jobs for batch in job] == whole


def test_it_follows_the_configs_seed(tmp_path):
    one, again, two = (fit(tmp_path, seed=n, save_ckpt=False)[0] for n in (1, 1, 2))
    assert one == again
    assert indices(one) != indices(two)
