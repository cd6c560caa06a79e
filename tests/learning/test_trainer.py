"""The flow of training that every assay shares."""

import numpy as np
import pytest
import tifffile

import paracount
from paracount.learning.trainer import Fitter, cross_validate


def cross_validated(groups):
    """Here an SVM is the list of the fields that it was fitted to."""
    tested_with = []

    def figures(svms_by_field):
        tested_with.append([svms["fields"] for svms in svms_by_field])
        return {"fields": len(svms_by_field)}

    fitter = Fitter(groups, lambda numbers: {"fields": numbers}, figures)
    return cross_validate(fitter, {"fields": []}, lambda function, items: list(map(function, items))), tested_with


def test_no_field_is_tested_with_a_model_that_was_fitted_to_its_group():
    fitted, (starting, held_out) = cross_validated("ccabde")
    assert fitted.svms == {"fields": [0, 1, 2, 3, 4, 5]}
    assert starting == [[]] * 6
    assert held_out == [[2, 3, 4], [2, 3, 4], [0, 1, 3, 4, 5], [0, 1, 2, 4, 5], [0, 1, 2, 3, 5], [2, 3, 4]]
    assert fitted.figures.to_dict() == {"starting model": {"fields": 6}, "new model, cross-validated": {"fields": 6}}


def test_one_group_gives_a_model_but_no_figures_for_it():
    fitted, _ = cross_validated("aa")
    assert fitted.svms == {"fields": [0, 1]}
    assert fitted.figures["new model, cross-validated"].isna().all()


def test_a_blank_stain_is_not_taken_for_a_field_without_parasites(tmp_path):
    paracount.simulate("leishmania", tmp_path, wells=1, settings={"height_px": 300, "width_px": 300, "hosts": 15})
    (stain,) = tmp_path.rglob("*ch3*")
    tifffile.imwrite(stain, np.zeros((300, 300), np.uint16))
    with pytest.raises(paracount.InputError, match=r"cannot learn from field .*: the parasite channel is blank"):
        paracount.train("leishmania", tmp_path, tmp_path / "model.npz", nuclei="ch1", teacher="ch3")
