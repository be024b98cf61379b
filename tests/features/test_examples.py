import doctest

import pytest

from dorsa import features


@pytest.mark.parametrize("name", sorted(set(features.__all__) - {"ScaleSpace"}))
def test_every_public_name_has_an_example_that_runs(name):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(getattr(features, name)):
        runner.run(example)
    failed, attempted = runner.summarize()
    assert attempted > 0
    assert failed == 0
