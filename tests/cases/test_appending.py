from itertools import product

import pytest

from scaffolder.cases.formats.appending import with_records
from scaffolder.cases.formats.reading import read_records
from scaffolder.errors import ScaffoldError


def filled(path):
    return [{name: x for name, x in row.items() if x} for row in read_records(path, []).rows]


@pytest.mark.parametrize("added", [{}, {"synthetic": "true"}, {"synthetic": "true", "by": "model"}])
def test_separators_at_the_ends_of_lines_change_no_case(tmp_path, added):
    path, new, readable = tmp_path / "cases.csv", {"id": "3", "q": "c", **added}, 0
    for ends in product(["", ",", ",,"], repeat=3):
        path.write_text("id,q{}\n1,a{}\n2,b{}\n".format(*ends))
        try:
            old = filled(path)
        except ScaffoldError:
            continue
        readable += 1
        path.write_bytes(with_records(path, [new], list(new), None))
        assert filled(path) == [*old, new], ends
    assert readable > 10
