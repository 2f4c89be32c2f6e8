"""What the tests of the Python package share."""

import tlrseis


def compress(survey, slices=None, **options):
    axes = {
        "frequency": survey.bins / (survey.nfft * survey.dt),
        "source_xyz": survey.sources,
        "receiver_xyz": survey.receivers,
        "receiver_weight": survey.weights,
        "dt": survey.dt,
        "nfft": survey.nfft,
    }
    return tlrseis.compress(survey.slices if slices is None else slices, **axes | options)


def host(array):
    return array.get() if hasattr(array, "get") else array
