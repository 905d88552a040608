"""Every view of the treemap, laid out here, so that the page's script has only to choose one."""

from dataclasses import dataclass

import squarify

from auditor.report.contents import Node

_WIDTH, _HEIGHT = 1000.0, 450.0
# In the same units, which are about pixels on a desktop.
_LABEL, _LEAST_WIDTH, _LEAST_HEIGHT, _LEAST_AREA = 22, 150, 100, 50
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


def views(root: Node, most: int) -> dict[Node, View]:
    """The root's, then those of the largest nodes. Each can be reached from one before it."""
    found: dict[Node, View] = {}
    waiting: list[tuple[Node, ...]] = [(root,)]
    while waiting and len(found) < most:
        waiting.remove(trail := max(waiting, key=lambda each: each[-1].bytes))
        node = trail[-1]
        found[node] = View(trail, _tiles(node.children), _tiles(node.components))
        waiting += [(*trail, child) for child in node.children if child.opens and child.children]
    return found


def _tiles(
    nodes: list[Node], width: float = _WIDTH, height: float = _HEIGHT, level: int = 1
) -> list[Tile]:
    areas = squarify.normalize_sizes([node.bytes for node in nodes], width, height)
    tiles = []
    for node, place in zip(nodes, squarify.squarify(areas, 0, 0, width, height), strict=True):
        x, y, across, down = (place[key] for key in ("x", "y", "dx", "dy"))
        has_room = across >= _LEAST_WIDTH and down >= _LEAST_HEIGHT and level < _MOST_LEVELS
        is_open = has_room and (node.opens or level == 1)
        children = _tiles(node.children, across, down - _LABEL, level + 1) if is_open else []
        if level == 1 or across * down >= _LEAST_AREA:
            shares = (x / width, y / height, across / width, down / height)
            tiles.append(Tile(node, children, *(100 * share for share in shares)))
    return tiles
