"""An install as a tree of sizes: folders, files, and a file's parts, sections and components."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from typing import NamedTuple

from auditor.inventory.facts import File
from auditor.report.parts import by_category, sections_by_part
from auditor.report.summary import component_line

_MOST_CHILDREN, _SMALLEST_SHARE = 40, 0.005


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
