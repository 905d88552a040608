"""Decide what one file keeps, and lay out its smaller copy."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain

from auditor.core.model.gpu import GpuTarget, SlimRecord
from auditor.core.model.install import File
from auditor.core.names import Codec
from auditor.formats import ar, elf, slim_note
from auditor.formats.elf_edit import references
from auditor.formats.elf_edit.containers import READERS, Container, GpuSections
from auditor.formats.elf_edit.linked import lay_out_linked
from auditor.formats.elf_edit.objects import lay_out_archive, lay_out_object
from auditor.formats.elf_edit.tables import ET_DYN, ET_REL, SECTION, Tables
from auditor.formats.elf_edit.verify import verify_archive, verify_elf
from auditor.formats.gpu.image import GpuImage
from auditor.formats.gpu.repack import repack
from auditor.formats.layout import Layout, RefusalError, Spool
from auditor.formats.region import Region
from auditor.inventory.gpu_containers import (
    ImageContainer,
    container_groups,
    damaged_images,
    unchecked_containers,
)
from auditor.rules.analysis.gpu import worth_keeping
from auditor.spec.gpus import backend_of

_Target = tuple[str, str, int]


@dataclass(frozen=True)
class SlimOptions:
    keep: tuple[str, ...] = ()
    codec: Codec = "lz4"


@dataclass
class _Unit:
    """An ELF file with GPU code: the whole file, or a member of an archive."""

    binary: elf.Elf
    before: list[ImageContainer]
    gpu: GpuSections | None = None
    is_left_alone: bool = False
    """Whether this member is copied as it is, since it would not be smaller."""

    @property
    def rewritten(self) -> GpuSections | None:
        return None if self.is_left_alone else self.gpu

    @property
    def after(self) -> list[ImageContainer]:
        changed = (
            container
            for container in self.rewritten or ()
            if container.kept is not container.images
        )
        kept = {container.images[0].container: container.kept for container in changed}
        return [replace(c, images=kept.get(c.images[0].container, c.images)) for c in self.before]


@dataclass
class FilePlan:
    region: Region
    is_archive: bool
    units: dict[int, _Unit] = field(default_factory=dict)
    """By position in the archive. A file that is not an archive has position 0."""
    record: SlimRecord | None = None

    @classmethod
    def read(cls, region: Region) -> "FilePlan":
        plan = cls(region, is_archive=not elf.is_elf(region))
        for position, binary in _binaries(region):
            if containers := unchecked_containers(binary):
                plan.units[position] = _Unit(binary, containers)
        return plan

    def facts(self, path: str, *, is_slimmed: bool) -> File:
        """Describe the file well enough to tell which GPUs it serves."""
        binary = None if self.is_archive else self.units[0].binary
        units = [unit.after if is_slimmed else unit.before for unit in self.units.values()]
        return File(
            path=path,
            kind=binary.kind if binary else "archive",
            soname=binary.dynamic.soname if binary else None,
            bytes=self.region.size,
            slimmed=self.record if is_slimmed else self.earlier_record,
            gpu_containers=container_groups(units),
        )

    @cached_property
    def earlier_record(self) -> SlimRecord | None:
        return next(
            filter(None, (slim_note.read(unit.binary) for unit in self.units.values())), None
        )

    def saved_bytes(self) -> Counter[str]:
        """Return how much smaller each architecture's code becomes."""
        saved: Counter[str] = Counter()
        for container in chain.from_iterable(unit.rewritten or () for unit in self.units.values()):
            for image in container.images:
                saved[image.arch] += image.stored.size
            for image, size in zip(container.kept, container.kept_sizes, strict=True):
                saved[image.arch] -= size
        return saved

    def frozen_bytes(self) -> Counter[str]:
        """Return the size of the containers that must stay as they are, by reason."""
        sizes: Counter[str] = Counter()
        for container in chain.from_iterable(unit.gpu or () for unit in self.units.values()):
            if container.frozen_because:
                sizes[container.frozen_because] += container.data.size
        return sizes

    def foreign_sections(self) -> list[str]:
        """Name the sections whose kind of GPU code cannot be rewritten."""
        sections = (container.section for unit in self.units.values() for container in unit.before)
        return [section for section in dict.fromkeys(sections) if section not in READERS]

    def repack(self, options: SlimOptions, spool: Spool) -> None:
        @cache
        def choose(targets: tuple[_Target, ...]) -> list[bool]:
            stored = [GpuTarget(arch=a, kind=k, images=1, bytes=rank) for a, k, rank in targets]
            kept = set(map(id, worth_keeping(options.keep, stored)))
            return [id(target) in kept for target in stored]

        for unit in self.units.values():
            if any(container.section in READERS for container in unit.before):
                unit.gpu = _find_owners(unit.binary)
                for container in unit.gpu:
                    _repack_container(container, choose, options.codec, spool)
                unit.gpu.pack()
                _require_intact(unit)
        if not any(unit.gpu for unit in self.units.values()):
            sections = ", ".join(self.foreign_sections())
            raise RefusalError(f"its GPU code is in {sections}, which cannot be rewritten")

    def lay_out(self, options: SlimOptions, digest: str) -> Layout | None:
        """Return None if the file would not be smaller."""
        earlier = self.earlier_record.keep if self.earlier_record else []
        named = set(map(backend_of, options.keep))
        keep = [*options.keep, *(gpu for gpu in earlier if backend_of(gpu) not in named)]
        self.record = SlimRecord(
            from_sha256=digest, from_bytes=self.region.size, keep=keep, codec=options.codec
        )
        note = slim_note.encode(self.record)
        layouts = {}
        for position, unit in self.units.items():
            layout = None
            if unit.gpu:
                is_object = unit.gpu.tables.header.type == ET_REL
                layout = (lay_out_object if is_object else lay_out_linked)(unit.gpu, note)
            is_pruned = any(len(c.kept) < len(c.images) for c in unit.gpu or ())
            # A member may grow by its note, so that an archive loses a GPU in every member.
            if layout and (layout.size < unit.binary.file.size or (self.is_archive and is_pruned)):
                layouts[position] = layout
        result = lay_out_archive(self.region, layouts) if self.is_archive else layouts.get(0)
        if not result or result.size >= self.region.size:
            return None
        for position in self.units.keys() - layouts.keys():
            self.units[position].is_left_alone = True
        return result

    def verify(self, written: Region) -> None:
        slimmed = {at: unit.rewritten for at, unit in self.units.items() if unit.rewritten}
        if self.is_archive:
            verify_archive(self.region, written, slimmed)
        else:
            verify_elf(slimmed[0], written)


def _binaries(region: Region) -> Iterator[tuple[int, elf.Elf]]:
    magic = region.peek(0, len(ar.MAGIC))
    if magic == ar.THIN_MAGIC:
        raise RefusalError("it is a thin archive, whose members are separate files")
    if magic == ar.MAGIC:
        for position, member in enumerate(ar.members(region)):
            if not member.is_table and elf.is_elf(member.data):
                yield position, elf.read_elf(member.data)
    elif elf.is_elf(region):
        yield 0, elf.read_elf(region)


def _find_owners(binary: elf.Elf) -> GpuSections:
    tables = Tables(binary)
    header = tables.header
    if header.type not in (ET_REL, ET_DYN):
        raise RefusalError("it is not position-independent, so its pointers cannot be found")
    end = max(tables.end_of_content(), header.shoff + header.shnum * SECTION.size)
    if binary.file.skip_zeros(end) < binary.file.size:
        raise RefusalError("it has data after its last section, such as a signature")
    gpu = GpuSections(tables)
    if not gpu.by_section:
        raise RefusalError("its GPU sections have an unknown type")
    references.follow_relocations(gpu)
    references.follow_symbols(gpu)
    if header.type == ET_DYN:
        references.follow_code(gpu)
    return gpu


def _repack_container(
    container: Container,
    choose: Callable[[tuple[_Target, ...]], list[bool]],
    codec: Codec,
    spool: Spool,
) -> None:
    if container.frozen_because or not (images := container.images):
        return
    choices = choose(_ranked_targets(images))
    kept = [image for image, is_kept in zip(images, choices, strict=True) if is_kept]
    try:
        repacked = repack(container.data, images, kept, codec, spool)
    except RefusalError as reason:
        container.freeze(str(reason))
        return
    if repacked and repacked.content.size < container.data.size:
        container.kept, (container.content, container.kept_sizes) = kept, repacked


def _ranked_targets(images: Sequence[GpuImage]) -> tuple[_Target, ...]:
    """Give ranks for sizes, so that the many containers with the same targets share one choice."""
    sizes = sorted(image.stored.size for image in images)
    ranks = {size: rank for rank, size in enumerate(sizes)}
    return tuple((image.arch, image.kind, ranks[image.stored.size]) for image in images)


def _require_intact(unit: _Unit) -> None:
    groups = [(container.section, container.images) for container in unit.after]
    for image in chain.from_iterable(
        damaged_images(groups, is_linked=unit.binary.kind != "object")
    ):
        raise image.stored.error(f"a GPU image for {image.arch} is damaged", 0)
