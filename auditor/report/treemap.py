"""Lay out an install's sizes as a treemap, so that the page's script only has to choose a view."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from typing import NamedTuple

import squarify

from auditor.core.model.install import File
from auditor.report.findings import group_by
from auditor.report.parts import sections_by_part, sizes_by_category
from auditor.report.summary import component_line

_MAX_CHILDREN, _MAX_LEVELS = 40, 5
_MIN_VISIBLE_SHARE = 0.005
# These lengths and areas are roughly in pixels of a desktop screen.
_WIDTH, _HEIGHT, _LABEL_HEIGHT = 1000.0, 450.0, 22
_MIN_PARENT_WIDTH, _MIN_PARENT_HEIGHT = 150, 100
_MIN_AREA, _MIN_AREA_PER_CHILD = 50, 1000


@dataclass(eq=False)
class SizeNode:
    """A directory, a file or a part of a file. Its children are computed only if it is drawn."""

    label: str
    sizes: Counter[str]
    """Bytes by category."""
    list_children: Callable[[], list["SizeNode"]] = list
    list_components: Callable[[], list["SizeNode"]] = list
    zoomable: bool = True
    """False for the parts of a file, because the file's view already shows their sections."""

    @cached_property
    def bytes(self) -> int:
        return self.sizes.total()

    @property
    def category(self) -> str:
        return max(self.sizes, key=self.sizes.__getitem__, default="other")

    @cached_property
    def children(self) -> list["SizeNode"]:
        return _merge_small(self.list_children())

    @cached_property
    def components(self) -> list["SizeNode"]:
        return _merge_small(self.list_components())


class _NestedFile(NamedTuple):
    directories: list[str]
    """The file's parent directories, relative to the directory that is being listed."""
    node: SizeNode


def build_tree(files: Iterable[File]) -> SizeNode:
    files = (file for file in files if not file.hard_link_to)
    nested = [_NestedFile(file.path.split("/")[:-1], _file_node(file)) for file in files]
    return _directory_node("Install", nested)


def _directory_node(label: str, files: list[_NestedFile]) -> SizeNode:
    sizes = _sum_sizes(file.node for file in files)
    return SizeNode(label, sizes, partial(_list_directory, files))


def _list_directory(files: list[_NestedFile]) -> list[SizeNode]:
    """List a directory. A chain of single subdirectories, such as usr/lib/, becomes one node."""
    entries = [file.node for file in files if not file.directories]
    nested = (file for file in files if file.directories)
    for members in group_by(nested, lambda file: file.directories[0]).values():
        levels = zip(*(file.directories for file in members), strict=False)
        prefix = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
        relative = [_NestedFile(file.directories[len(prefix) :], file.node) for file in members]
        entries.append(_directory_node("/".join(prefix) + "/", relative))
    return entries


def _file_node(file: File) -> SizeNode:
    sizes = sizes_by_category(file)
    return SizeNode(file.name, sizes, partial(_part_nodes, file), partial(_component_nodes, file))


def _part_nodes(file: File) -> list[SizeNode]:
    if not file.sections:
        return []
    nodes = []
    for (label, category), sections in sections_by_part(file).items():
        sizes = Counter({category: sections.total()})
        list_sections = partial(_section_nodes, sections, category)
        nodes.append(SizeNode(label, sizes, list_sections, zoomable=False))
    return nodes


def _section_nodes(sizes: Mapping[str, int], category: str) -> list[SizeNode]:
    sections = [SizeNode(name, Counter({category: size})) for name, size in sizes.items()]
    return sections if len(sections) > 1 else []


def _component_nodes(file: File) -> list[SizeNode]:
    components = file.components.items() if component_line(file) else ()
    return [
        SizeNode(name, Counter({"other" if name.startswith("[") else "component": size}))
        for name, size in components
    ]


def _merge_small(nodes: list[SizeNode]) -> list[SizeNode]:
    """Merge the nodes too small to see into one, which is zoomable if that would reveal any."""
    nodes = sorted((node for node in nodes if node.bytes > 0), key=lambda node: -node.bytes)
    visible = _visible_nodes(nodes)
    if len(rest := nodes[len(visible) :]) < 2:
        return nodes
    label = f"[{len(rest):,} {'smaller' if visible else 'small'} items]"
    merged = SizeNode(label, _sum_sizes(rest), rest.copy if _visible_nodes(rest) else list)
    return sorted([*visible, merged], key=lambda node: -node.bytes)


def _visible_nodes(largest_first: list[SizeNode]) -> list[SizeNode]:
    min_bytes = sum(node.bytes for node in largest_first) * _MIN_VISIBLE_SHARE
    return [node for node in largest_first[:_MAX_CHILDREN] if node.bytes >= min_bytes]


def _sum_sizes(nodes: Iterable[SizeNode]) -> Counter[str]:
    # Counter.update takes three times as long, and each level of small items is summed again.
    sizes: dict[str, int] = {}
    for node in nodes:
        for category, size in node.sizes.items():
            sizes[category] = sizes.get(category, 0) + size
    return Counter(sizes)


class Tile(NamedTuple):
    """A rectangle whose position and size are percentages of its parent tile."""

    node: SizeNode
    children: list["Tile"]
    left: float
    top: float
    width: float
    height: float


class View(NamedTuple):
    trail: tuple[SizeNode, ...]
    """The nodes from the root to the one that this view shows."""
    tiles: list[Tile]
    components: list[Tile]
    """For a file, the same bytes divided by component instead of by section."""


def build_views(root: SizeNode, max_tiles: int) -> dict[SizeNode, View]:
    """Lay out the root, then the largest nodes below it, until about `max_tiles` tiles are used."""
    views: dict[SizeNode, View] = {}
    pending: list[tuple[SizeNode, ...]] = [(root,)]
    while pending and max_tiles > 0:
        pending.remove(trail := max(pending, key=lambda path: path[-1].bytes))
        node = trail[-1]
        views[node] = view = View(trail, _lay_out(node.children), _lay_out(node.components))
        max_tiles -= len(trail) + _count_tiles(view.tiles) + _count_tiles(view.components)
        pending += [(*trail, child) for child in node.children if child.zoomable and child.children]
    return views


def _count_tiles(tiles: list[Tile]) -> int:
    return sum(1 + _count_tiles(tile.children) for tile in tiles)


def _fits_children(node: SizeNode, width: float, height: float) -> bool:
    is_large = width >= _MIN_PARENT_WIDTH and height >= _MIN_PARENT_HEIGHT
    return is_large and width * height >= len(node.children) * _MIN_AREA_PER_CHILD


def _lay_out(
    nodes: list[SizeNode], width: float = _WIDTH, height: float = _HEIGHT, level: int = 1
) -> list[Tile]:
    areas = squarify.normalize_sizes([node.bytes for node in nodes], width, height)
    tiles = []
    for node, box in zip(nodes, squarify.squarify(areas, 0, 0, width, height), strict=True):
        x, y, dx, dy = (box[key] for key in ("x", "y", "dx", "dy"))
        may_nest = level == 1 or (node.zoomable and level < _MAX_LEVELS)
        is_nested = may_nest and _fits_children(node, dx, dy)
        children = _lay_out(node.children, dx, dy - _LABEL_HEIGHT, level + 1) if is_nested else []
        if level == 1 or dx * dy >= _MIN_AREA:
            shares = (x / width, y / height, dx / width, dy / height)
            tiles.append(Tile(node, children, *(100 * share for share in shares)))
    return tiles
