"""Lay out an install's sizes as a treemap, so that the page's script only has to choose a view."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from typing import NamedTuple

import squarify

from auditor.core.model.install import File
from auditor.report.parts import by_category, sections_by_part
from auditor.report.summary import component_line

_MOST_CHILDREN, _SMALLEST_SHARE = 40, 0.005
_WIDTH, _HEIGHT = 1000.0, 450.0
# In the same units, which are about pixels on a desktop.
_LABEL, _LEAST_WIDTH, _LEAST_HEIGHT = 22, 150, 100
_LEAST_AREA, _LEAST_MEAN_AREA = 50, 1000
_MOST_LEVELS = 5


@dataclass(eq=False)
class Node:
    """What is inside it is worked out only if it is drawn."""

    label: str
    sizes: Counter[str]
    """By category."""
    inside: Callable[[], list["Node"]] = list
    by_component: Callable[[], list["Node"]] = list
    opens: bool = True
    """A file's parts do not: its own view has room for their sections."""

    @cached_property
    def bytes(self) -> int:
        return self.sizes.total()

    @property
    def category(self) -> str:
        return max(self.sizes, key=self.sizes.__getitem__, default="other")

    @cached_property
    def children(self) -> list["Node"]:
        return _largest(self.inside())

    @cached_property
    def components(self) -> list["Node"]:
        return _largest(self.by_component())


class _Placed(NamedTuple):
    folders: list[str]
    """From the folder that is being opened."""
    node: Node


def install_node(files: Iterable[File]) -> Node:
    own = [file for file in files if not file.hard_link_to]
    return _folder("Install", [_Placed(file.path.split("/")[:-1], _file(file)) for file in own])


def _folder(label: str, files: list[_Placed]) -> Node:
    return Node(label, _summed(each.node for each in files), partial(_entries, files))


def _entries(files: list[_Placed]) -> list[Node]:
    """A folder that holds only another is one step with it, as usr/lib/ is."""
    below = defaultdict(list)
    for each in files:
        if each.folders:
            below[each.folders[0]].append(each)
    entries = [each.node for each in files if not each.folders]
    for held in below.values():
        levels = zip(*(each.folders for each in held), strict=False)
        shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
        moved = [_Placed(each.folders[len(shared) :], each.node) for each in held]
        entries.append(_folder("/".join(shared) + "/", moved))
    return entries


def _file(file: File) -> Node:
    return Node(file.name, by_category(file), partial(_parts, file), partial(_components, file))


def _parts(file: File) -> list[Node]:
    if not file.sections:
        return []
    found = []
    for (label, category), sections in sections_by_part(file).items():
        inside = partial(_sections, sections, category)
        found.append(Node(label, Counter({category: sections.total()}), inside, opens=False))
    return found


def _sections(sizes: Mapping[str, int], category: str) -> list[Node]:
    sections = [Node(name, Counter({category: size})) for name, size in sizes.items()]
    return sections if len(sections) > 1 else []


def _components(file: File) -> list[Node]:
    named = file.components.items() if component_line(file) else ()
    return [
        Node(name, Counter({"other" if name.startswith("[") else "component": size}))
        for name, size in named
    ]


def _largest(nodes: list[Node]) -> list[Node]:
    """Those that can be seen, and one for the rest, which opens if any of it could then be."""
    nodes = sorted((node for node in nodes if node.bytes > 0), key=lambda node: -node.bytes)
    visible = _visible(nodes)
    if len(rest := nodes[len(visible) :]) < 2:
        return nodes
    label = f"[{len(rest):,} {'smaller' if visible else 'small'} items]"
    remainder = Node(label, _summed(rest), rest.copy if _visible(rest) else list)
    return sorted([*visible, remainder], key=lambda node: -node.bytes)


def _visible(largest_first: list[Node]) -> list[Node]:
    least = sum(node.bytes for node in largest_first) * _SMALLEST_SHARE
    return [node for node in largest_first[:_MOST_CHILDREN] if node.bytes >= least]


def _summed(nodes: Iterable[Node]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for node in nodes:
        sizes.update(node.sizes)
    return sizes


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
