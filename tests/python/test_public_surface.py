from public_surface import LISTING, listing

import tracewick as package


def test_nothing_public_comes_or_goes_unnoticed(tmp_path):
    promised, found = LISTING.read_text().splitlines(), listing(tmp_path).splitlines()
    gone = [line for line in promised if line not in found]
    assert not gone, f"users rely on these: {gone}"
    assert found == promised, "if it is meant to be public, run tests/python/public_surface.py"


def test_a_flag_has_one_spelling(tracewick):
    assert "unrecognized arguments: --js" in tracewick("report", ".", "--js", status=2).stderr


def test_all_lists_every_function():
    functions = {
        name for name in dir(package) if callable(getattr(package, name)) and name[0] != "_"
    }
    assert set(package.__all__) == functions - {"load_ipython_extension"}
