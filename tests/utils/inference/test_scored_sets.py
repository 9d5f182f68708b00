import pytest

from newbob.utils.errors import UserError
from newbob.utils.inference.scored_sets import sets_to_score


def test_validation_stands_in_for_a_missing_test_set_but_not_the_reverse():
    assert sets_to_score(("test", "test"), ["validation", "test"]) == ["test"]
    assert sets_to_score(("test",), ["train", "validation"]) == ["validation"]
    with pytest.raises(UserError, match="no data in scored_sets"):
        sets_to_score(("validation",), ["train", "test"])
