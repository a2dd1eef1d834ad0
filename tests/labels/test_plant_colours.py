"""Classes that are named as plants are green by default."""

from qiemamba.labels.colours import GREENS, PALETTE, colours_for


def test_low_vegetation_is_green_even_beside_grass_and_trees():
    names = ["Roof", "Pavement", "Low vegetation", "Grass", "Tree", "Soil"]
    colours = dict(zip(names, colours_for(names), strict=True))
    assert {colours[name] for name in names[2:5]} <= set(GREENS)
    assert colours["Tree"] == PALETTE[0] and len(set(colours.values())) == len(names)
