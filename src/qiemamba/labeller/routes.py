"""The page's requests. Each is checked here, and handed to the workspace in a thread."""

import base64
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from xstatic.pkg import leaflet

from qiemamba.errors import InputError, QiemambaError
from qiemamba.geo.grid import Window
from qiemamba.labeller.finished_run import FinishedRun
from qiemamba.labeller.imagery import png
from qiemamba.labeller.stroke import Stroke
from qiemamba.labeller.workspace import Workspace

MOST_BYTES = 2**20
STATIC, LEAFLET = Path(__file__).with_name("static"), Path(leaflet.BASE_DIR)
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# The report has scripts of its own, so it is shown as if it came from nowhere.
REPORT_POLICY = "sandbox allow-scripts allow-downloads; frame-ancestors 'none'"
LEFT_OVER = (
    "This tab is left from an earlier `qiemamba label`, and saves nothing. "
    "Open the address that the new one printed."
)

Whole = Annotated[int, Field(ge=-(10**8), le=10**8)]
Place = Annotated[float, Field(ge=-(10**8), le=10**8)]


class Nothing(BaseModel):
    pass


class Pixel(BaseModel):
    row: Whole
    col: Whole


class PictureTile(Pixel):
    """One of the square pictures that tile the canvas at a zoom."""

    level: int = Field(ge=0, le=4)  # every 2**level-th pixel is shown
    look: int = Field(0, ge=0)


class BackdropTile(Pixel):
    level: int = Field(ge=-20, le=20)  # each of its pixels is 2**level of the canvas's wide


class Click(BaseModel):
    row: Place
    col: Place
    reach: float = Field(ge=0, le=10**4)  # pixels


class Area(Pixel):
    rows: Annotated[Whole, Field(ge=1)]
    cols: Annotated[Whole, Field(ge=1)]

    @property
    def window(self) -> Window:
        return Window(self.row, self.col, self.rows, self.cols)


class Mark(BaseModel):
    tool: Literal["brush", "polygon", "grow"]
    points: list[tuple[Place, Place]] = Field(min_length=1, max_length=5000)  # rows and columns
    name: str | None  # to an eraser, None is every class
    width: int = Field(1, ge=1, le=200)
    tolerance: float = Field(0.2, gt=0, le=2)
    suggested: bool = False  # it answers the suggestion at its first point
    cut_any: bool = False


class RowKey(BaseModel):
    key: int = Field(ge=-(2**63), lt=2**63)


class Answer(RowKey):
    name: str | None


class Named(BaseModel):
    name: str


class Restyled(BaseModel):
    old: str
    name: str | None = None
    colour: str | None = Field(None, max_length=40)


class Removed(Named):
    into: str | None = None


def scene(space: Workspace, _: Nothing) -> Any:
    return space.layout


def state(space: Workspace, _: Nothing) -> Any:
    return space.state()


def tile(space: Workspace, at: PictureTile) -> Response:
    if at.look >= len(space.imagery.looks):
        raise InputError("There is no such look.")
    return _picture(space.imagery.tile(at.look, 2**at.level, at.row, at.col))


def backdrop(space: Workspace, at: BackdropTile) -> Response:
    if space.backdrop is None:
        raise InputError("There is no backdrop. Give one with --backdrop.")
    return _picture(space.backdrop.tile(space.canvas, at.level, at.row, at.col))


def mapped(space: Workspace, at: PictureTile) -> Response:
    legend = space.sighted().legend
    return _picture(_finished(space).tile(space.canvas, legend, 2**at.level, at.row, at.col))


def report(space: Workspace, _: Nothing) -> Response:
    return FileResponse(_finished(space).report, headers={"content-security-policy": REPORT_POLICY})


def shapes(space: Workspace, area: Area) -> Any:
    return space.shapes(area.window)


def points(space: Workspace, _: Nothing) -> Any:
    return space.points()


def doubts(space: Workspace, _: Nothing) -> Any:
    return [{"key": key, **doubted._asdict()} for key, doubted in space.doubts().items()]


def under(space: Workspace, click: Click) -> Any:
    return space.keys_under(click.row, click.col, click.reach)


def feature(space: Workspace, row: RowKey) -> Any:
    return space.feature(row.key)


def search(space: Workspace, asked: Named) -> Any:
    return space.search(asked.name)


def pixel(space: Workspace, at: Pixel) -> Any:
    return space.pixel(at.row, at.col)


def spectra(space: Workspace, _: Nothing) -> Any:
    contents = space.sighted()
    return (
        space.signatures.of_classes(contents.labels, contents.spellings) if contents.labels else {}
    )


def draft(space: Workspace, area: Area) -> Any:
    contents = space.sighted()
    drawn = space.drafter.draw(contents, area.window)
    if drawn is None:
        return None
    pictures = {
        name: base64.b64encode(png(getattr(drawn, name))).decode() for name in ("classes", "doubt")
    }
    return {"window": drawn.window, "step": drawn.step, **pictures}


def suggest(space: Workspace, _: Nothing) -> Any:
    contents = space.sighted()
    return [{"row": row, "col": col} for row, col in space.drafter.suggest(contents)]


def paint(space: Workspace, mark: Mark) -> Any:
    if mark.name is None:
        raise InputError("Name a class first.")
    row, col = mark.points[0]
    about = {"row": int(row), "col": int(col)} if mark.suggested else None
    return {"spared": space.file.paint(_stroke(space, mark), mark.name, about, mark.cut_any)}


def erase(space: Workspace, mark: Mark) -> Any:
    before = space.file.version
    spared = space.file.erase(_stroke(space, mark), mark.name, mark.cut_any)
    return {"spared": spared, "missed": space.file.version == before}


def fill(space: Workspace, answer: Answer) -> None:
    space.file.fill(answer.key, answer.name, answer.key in space.doubts())


def match_columns(space: Workspace, row: RowKey) -> None:
    space.sighted()
    space.file.match_columns(row.key)


def add_class(space: Workspace, new: Named) -> Any:
    return space.file.add_class(new.name)


def restyle_class(space: Workspace, new: Restyled) -> Any:
    return space.file.restyle_class(new.old, new.name, new.colour)


def remove_class(space: Workspace, old: Removed) -> None:
    space.file.remove_class(old.name, old.into)


def undo(space: Workspace, _: Nothing) -> Any:
    return space.file.undo()


def redo(space: Workspace, _: Nothing) -> Any:
    return space.file.redo()


def train(space: Workspace, _: Nothing) -> None:
    space.runs.start(space.sighted())


def cancel(space: Workspace, _: Nothing) -> None:
    space.runs.cancel()


Handler = Callable[[Workspace, Any], Any]
HANDLERS: dict[str, list[Handler]] = {
    "GET": [
        *(scene, state, tile, backdrop, mapped, report, draft),
        *(shapes, points, doubts, under, feature, search, pixel, spectra),
    ],
    "POST": [
        *(paint, erase, fill, match_columns, add_class, restyle_class, remove_class),
        *(undo, redo, suggest, train, cancel),
    ],
}


def application(space: Workspace) -> Starlette:
    """Every file that is served is listed here, so no path in a request reaches the disk."""
    files = [*STATIC.iterdir(), LEAFLET / "leaflet.css", LEAFLET / "leaflet.js"]
    routes = [Route(f"/{file.name}", _file(file)) for file in files if file.suffix in MEDIA_TYPES]
    routes.append(Route("/", _file(STATIC / "index.html")))
    for method, handlers in HANDLERS.items():
        for handler in handlers:
            routes.append(
                Route(f"/api/{handler.__name__}", _endpoint(space, handler), methods=[method])
            )
    return Starlette(routes=routes, max_body_size=MOST_BYTES)


def _file(path: Path) -> Callable[[Request], Response]:
    return lambda _: FileResponse(path, media_type=MEDIA_TYPES[path.suffix])


def _endpoint(space: Workspace, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    _, asked, _ = get_type_hints(handler).values()

    async def endpoint(request: Request) -> Response:
        if request.query_params.get("opening", space.opening) != space.opening:
            return PlainTextResponse(LEFT_OVER, 410)
        try:
            if request.method == "POST":
                arguments = asked.model_validate_json(await request.body())
            else:
                arguments = asked.model_validate(dict(request.query_params))
            answer = await run_in_threadpool(handler, space, arguments)
        except ValidationError as error:
            return PlainTextResponse(f"That request is malformed: {error.errors()[0]['msg']}.", 400)
        except QiemambaError as error:
            return PlainTextResponse(str(error), 409)
        return answer if isinstance(answer, Response) else JSONResponse(answer)

    return endpoint


def _stroke(space: Workspace, mark: Mark) -> Stroke:
    if mark.tool == "grow":
        from qiemamba.labeller.growing import grown

        row, col = (int(part // 1) for part in mark.points[0])
        return grown(space.view, space.canvas, row, col, mark.tolerance)
    if mark.tool == "polygon":
        return space.canvas.inside(mark.points)
    return space.canvas.along(mark.points, mark.width)


def _finished(space: Workspace) -> FinishedRun:
    if space.runs.finished is None:
        raise InputError("No run has finished yet.")
    return space.runs.finished


def _picture(content: bytes) -> Response:
    return Response(content, media_type="image/png")
