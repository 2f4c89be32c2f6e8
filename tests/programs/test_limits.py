"""Ranges with a mistyped step are refused at once, and the message states the limit."""

from dataclasses import replace

import pytest
from jobs import compressed
from surveys import noise_survey


def test_absurd_ranges(run, tmp_path):
    survey, out = noise_survey(sources=(3, 3), nfft=64), ("-o", tmp_path / "out")
    kernel = compressed(run, replace(survey, receivers=survey.sources), tmp_path / "r.tlr")
    focus = ("--reflection", kernel, "--velocity", 2000, "--wavelet", "ricker:20")
    image, waves = ("marchenko-image", *focus, "--grid"), ("marchenko-invert", *focus, "--levels")
    for *command, limit in [
        (*image, "0:1000:1,0:1000:1,100:1100:1", 2**28),
        (*image, "0,0,100:300:1e-4", 2**20),
        (*waves, "100:1000:0.001", 2**16),
        (*waves, "100:1000:1", "--angles", "-50:50:1", 2**16),
        ("tlr-compress", tmp_path / "r.h5", "--sources", "0:8000:1,0:8000:1,0", 2**21),
        ("seis-synth", "carpet", "--sources", "3000x3000", 2**21),
    ]:
        assert str(limit) in run.refused(*command, *out, status=2)


@pytest.mark.heavy
def test_a_survey_larger_than_the_disk(run, tmp_path):
    job = ("seis-synth", "carpet", "--stations", "1000x1000", "--spacing", 1)
    assert "GB are free" in run.refused(*job, "-o", tmp_path / "survey")
