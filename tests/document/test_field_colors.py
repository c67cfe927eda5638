import numpy as np

from workbench.document.drawing import colors_of_field


def test_text_gets_the_same_colours_whatever_its_type():
    words = ["oak", "elm"] * 20 + [f"{'long words ' * 30}{n}" for n in range(8)]
    padded, ragged = (colors_of_field("note", np.array(words, kind))[0] for kind in "UT")
    assert len(np.unique(padded, axis=0)) == 10
    np.testing.assert_array_equal(ragged, padded)
