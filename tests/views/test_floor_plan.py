import pytest
import torch

from langsplat_st.render.renderer import Renderer
from langsplat_st.views.floor_plan import FloorPlan
from tests import toy


@pytest.mark.parametrize("far", [(9, 0, 3), (0, 0, 12), (-7, 0, -6)])
def test_a_floor_plan_takes_in_things_that_stand_far_from_most_of_the_gaussians(far):
    marks = list(torch.tensor([far, *toy.SQUARES.values()]))
    cameras, up = toy.cameras().values(), torch.tensor([0, -1.0, 0])
    plan = FloorPlan(Renderer(toy.splats(), "cpu"), up, cameras, marks)
    assert all(0 < x < plan.image.width and 0 < y < plan.image.height for x, y in map(plan.pixels_of, marks))
    assert plan.image.height <= plan.image.width
