"""`solve`: simulate level offsets of whole ticks from the inverse plan, and take the best."""

from subtick.baselines.planners.search import SearchingPlanner


class Solve(SearchingPlanner):
    strides = (16, 4, 1)
