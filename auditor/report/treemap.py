"""Every view of the treemap, laid out here, so that the page's script has only to choose one."""

from dataclasses import dataclass

import squarify

from auditor.report.contents import Node

_WIDTH, _HEIGHT = 1000.0, 450.0
# In the same units, which are about pixels on a desktop.
_LABEL, _LEAST_WIDTH, _LEAST_HEIGHT = 22, 150, 100
_LEAST_AREA, _LEAST_MEAN_AREA = 50, 1000
_MOST_LEVELS = 5


@dataclass(frozen=True)
class Tile:
    """Positions are percentages of the tile around it."""

    node: Node
    children: list["Tile"]
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class View:
    trail: tuple[Node, ...]
    """From the install to what is shown."""
    tiles: list[Tile]
    components: list[Tile]
    """Of a file: the same bytes, by whose they are."""


def views(root: Node, most_tiles: int) -> dict[Node, View]:
    """The root's, then those of the largest nodes. Each can be reached from one before it."""
    found: dict[Node, View] = {}
    waiting: list[tuple[Node, ...]] = [(root,)]
    while waiting and most_tiles > 0:
        waiting.remove(trail := max(waiting, key=lambda each: each[-1].bytes))
        node = trail[-1]
        found[node] = view = View(trail, _tiles(node.children), _tiles(node.components))
        most_tiles -= len(trail) + _count(view.tiles) + _count(view.components)
        waiting += [(*trail, child) for child in node.children if child.opens and child.children]
    return found


def _count(tiles: list[Tile]) -> int:
    return sum(1 + _count(tile.children) for tile in tiles)


def _has_room(node: Node, width: float, height: float) -> bool:
    is_large = width >= _LEAST_WIDTH and height >= _LEAST_HEIGHT
    return is_large and width * height >= len(node.children) * _LEAST_MEAN_AREA


def _tiles(
    nodes: list[Node], width: float = _WIDTH, height: float = _HEIGHT, level: int = 1
) -> list[Tile]:
    areas = squarify.normalize_sizes([node.bytes for node in nodes], width, height)
    tiles = []
    for node, place in zip(nodes, squarify.squarify(areas, 0, 0, width, height), strict=True):
        x, y, across, down = (place[key] for key in ("x", "y", "dx", "dy"))
        may_open = level == 1 or (node.opens and level < _MOST_LEVELS)
        is_open = may_open and _has_room(node, across, down)
        children = _tiles(node.children, across, down - _LABEL, level + 1) if is_open else []
        if level == 1 or across * down >= _LEAST_AREA:
            shares = (x / width, y / height, across / width, down / height)
            tiles.append(Tile(node, children, *(100 * share for share in shares)))
    return tiles
