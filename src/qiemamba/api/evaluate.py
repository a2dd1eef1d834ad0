"""`evaluate`: measure any class map's areas, and score it against labels."""

from typing import TYPE_CHECKING, cast

from qiemamba.api.arguments import page_path
from qiemamba.api.crown_input import CrownInput, are_crowns
from qiemamba.api.evaluate_amounts import evaluate_amounts
from qiemamba.api.evaluate_classes import evaluate_classes
from qiemamba.api.evaluate_request import Request
from qiemamba.assessment.amount_evaluation import AmountEvaluation
from qiemamba.assessment.evaluation import Evaluation
from qiemamba.call import one_call
from qiemamba.checking.amount_reader import AmountReader
from qiemamba.checking.reference import self_scored
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.source import AreaInput
from qiemamba.guard import claim
from qiemamba.labels.inputs import LabelInput
from qiemamba.mapping.maps import Map, MapInput
from qiemamba.progress import Watch
from qiemamba.rules.given import options_given, refuse_unused

if TYPE_CHECKING:
    from qiemamba.crowns.check import CrownCheck


@one_call()
def evaluate(
    map: MapInput | CrownInput,
    labels: LabelInput | None = None,
    *,
    label_field: str | None = None,
    probability_sample: bool = False,
    zones: AreaInput | None = None,
    zone_field: str | None = None,
    report: AnyPath | None = None,
    title: str | None = None,
    author: str | None = None,
    overwrite: bool = False,
) -> "Evaluation | AmountEvaluation | CrownCheck":
    """Measure each class's area, in zones too, and score a map against labels.

    A map of fractions or of a number gives cover or means, and is scored against measurements.
    The crowns of `trees` are scored against field trees, or counted from a sample of them.

    Parameters
    ----------
    labels
        The reference. Points that `sample` drew are recognised, and give estimates for the whole
        map, weighted by area. Without labels, only areas are measured.
    probability_sample
        Says that other labels are a simple random sample of the map, or one stratified by its
        classes, so that they give such estimates too.
    report, title, author
        An .html page to send on, with its title and who it is from.
    map, label_field, zones, zone_field, overwrite
        See `help(qiemamba)`. Each zone is scored on the labels within it.

    Returns
    -------
    Evaluation, AmountEvaluation or CrownCheck
        The second is for fractions or a number, and the third for crowns.

    Examples
    --------
    >>> areas = qiemamba.evaluate(mapped, zones="demo/simulated_districts.gpkg")
    >>> [zone["name"] for zone in areas.zones]
    ['West', 'Centre', 'East']
    """
    page = page_path(report, title=title, author=author)
    if labels is None:
        given = options_given(label_field=label_field, probability_sample=probability_sample)
        refuse_unused(given, "there are no --labels")
    asked = Request(labels, label_field, probability_sample, zones, zone_field, page, title, author)
    of_crowns = are_crowns(map)
    with claim([page] if page else [], overwrite), Watch() as watch:
        if of_crowns:
            from qiemamba.api.evaluate_crowns import evaluate_crowns  # slow to import

            return evaluate_crowns(map, asked, watch)
        map = cast(MapInput, map)
        if labels is map:
            raise self_scored("The reference", "it is the map itself")
        if amounts := AmountReader.open(map, label_field):
            return evaluate_amounts(amounts, asked, watch)
        return evaluate_classes(Map.open(map), asked, watch)
