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

_MAX_CHILDREN, _SMALLEST_SHARE = 40, 0.005
_WIDTH, _HEIGHT = 1000.0, 450.0
# In the same units, which are about pixels on a desktop.
_LABEL, _MIN_WIDTH, _MIN_HEIGHT = 22, 150, 100
_MIN_AREA, _MIN_MEAN_AREA = 50, 1000
_MAX_LEVELS = 5


@dataclass(eq=False)
class SizeNode:
    """What is inside it is worked out only if it is drawn."""

    label: str
    sizes: Counter[str]
    """By category."""
    inside: Callable[[], list["SizeNode"]] = list
    by_component: Callable[[], list["SizeNode"]] = list
    opens: bool = True
    """A file's parts do not: its own view has room for their sections."""

    @cached_property
    def bytes(self) -> int:
        return self.sizes.total()

    @property
    def category(self) -> str:
        return max(self.sizes, key=self.sizes.__getitem__, default="other")

    @cached_property
    def children(self) -> list["SizeNode"]:
        return _largest(self.inside())

    @cached_property
    def components(self) -> list["SizeNode"]:
        return _largest(self.by_component())


class _Placed(NamedTuple):
    directories: list[str]
    """From the directory that is being opened."""
    node: SizeNode


def install_node(files: Iterable[File]) -> SizeNode:
    own = [file for file in files if not file.hard_link_to]
    return _directory("Install", [_Placed(file.path.split("/")[:-1], _file(file)) for file in own])


def _directory(label: str, files: list[_Placed]) -> SizeNode:
    return SizeNode(label, _summed(each.node for each in files), partial(_entries, files))


def _entries(files: list[_Placed]) -> list[SizeNode]:
    """A directory that holds only another is one step with it, as usr/lib/ is."""
    below = defaultdict(list)
    for each in files:
        if each.directories:
            below[each.directories[0]].append(each)
    entries = [each.node for each in files if not each.directories]
    for held in below.values():
        levels = zip(*(each.directories for each in held), strict=False)
        shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
        moved = [_Placed(each.directories[len(shared) :], each.node) for each in held]
        entries.append(_directory("/".join(shared) + "/", moved))
    return entries


def _file(file: File) -> SizeNode:
    return SizeNode(file.name, by_category(file), partial(_parts, file), partial(_components, file))


def _parts(file: File) -> list[SizeNode]:
    if not file.sections:
        return []
    found = []
    for (label, category), sections in sections_by_part(file).items():
        inside = partial(_sections, sections, category)
        found.append(SizeNode(label, Counter({category: sections.total()}), inside, opens=False))
    return found


def _sections(sizes: Mapping[str, int], category: str) -> list[SizeNode]:
    sections = [SizeNode(name, Counter({category: size})) for name, size in sizes.items()]
    return sections if len(sections) > 1 else []


def _components(file: File) -> list[SizeNode]:
    named = file.components.items() if component_line(file) else ()
    return [
        SizeNode(name, Counter({"other" if name.startswith("[") else "component": size}))
        for name, size in named
    ]


def _largest(nodes: list[SizeNode]) -> list[SizeNode]:
    """Those that can be seen, and one for the rest, which opens if any of it could then be."""
    nodes = sorted((node for node in nodes if node.bytes > 0), key=lambda node: -node.bytes)
    visible = _visible(nodes)
    if len(rest := nodes[len(visible) :]) < 2:
        return nodes
    label = f"[{len(rest):,} {'smaller' if visible else 'small'} items]"
    remainder = SizeNode(label, _summed(rest), rest.copy if _visible(rest) else list)
    return sorted([*visible, remainder], key=lambda node: -node.bytes)


def _visible(largest_first: list[SizeNode]) -> list[SizeNode]:
    least = sum(node.bytes for node in largest_first) * _SMALLEST_SHARE
    return [node for node in largest_first[:_MAX_CHILDREN] if node.bytes >= least]


def _summed(nodes: Iterable[SizeNode]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for node in nodes:
        sizes.update(node.sizes)
    return sizes


@dataclass(frozen=True)
class Tile:
    """Positions are percentages of the tile around it."""

    node: SizeNode
    children: list["Tile"]
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class View:
    trail: tuple[SizeNode, ...]
    """From the install to what is shown."""
    tiles: list[Tile]
    components: list[Tile]
    """Of a file: the same bytes, by whose they are."""


def views(root: SizeNode, most_tiles: int) -> dict[SizeNode, View]:
    """The root's, then those of the largest nodes. Each can be reached from one before it."""
    found: dict[SizeNode, View] = {}
    waiting: list[tuple[SizeNode, ...]] = [(root,)]
    while waiting and most_tiles > 0:
        waiting.remove(trail := max(waiting, key=lambda each: each[-1].bytes))
        node = trail[-1]
        found[node] = view = View(trail, _tiles(node.children), _tiles(node.components))
        most_tiles -= len(trail) + _count(view.tiles) + _count(view.components)
        waiting += [(*trail, child) for child in node.children if child.opens and child.children]
    return found


def _count(tiles: list[Tile]) -> int:
    return sum(1 + _count(tile.children) for tile in tiles)


def _has_room(node: SizeNode, width: float, height: float) -> bool:
    is_large = width >= _MIN_WIDTH and height >= _MIN_HEIGHT
    return is_large and width * height >= len(node.children) * _MIN_MEAN_AREA


def _tiles(
    nodes: list[SizeNode], width: float = _WIDTH, height: float = _HEIGHT, level: int = 1
) -> list[Tile]:
    areas = squarify.normalize_sizes([node.bytes for node in nodes], width, height)
    tiles = []
    for node, place in zip(nodes, squarify.squarify(areas, 0, 0, width, height), strict=True):
        x, y, across, down = (place[key] for key in ("x", "y", "dx", "dy"))
        may_open = level == 1 or (node.opens and level < _MAX_LEVELS)
        is_open = may_open and _has_room(node, across, down)
        children = _tiles(node.children, across, down - _LABEL, level + 1) if is_open else []
        if level == 1 or across * down >= _MIN_AREA:
            shares = (x / width, y / height, across / width, down / height)
            tiles.append(Tile(node, children, *(100 * share for share in shares)))
    return tiles
